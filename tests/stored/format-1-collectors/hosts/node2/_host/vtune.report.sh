#!/bin/bash
. /tmp/vtune/env/vars.sh >/dev/null 2>&1
unset PMI_RANK PMI_ID
status=1
for report in summary hotspots top-down; do
  /tmp/vtune/bin64/vtune -report "$report" -r "$PWD/vtune" -format csv -csv-delimiter comma \
    -report-output "$PWD/vtune-$report.csv" && status=0
done
exit $status

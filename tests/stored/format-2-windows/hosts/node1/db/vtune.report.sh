#!/bin/bash
. /tmp/vtune/env/vars.sh >/dev/null 2>&1
unset PMI_RANK PMI_ID
result=
for found in "$PWD"/vtune.*/; do
  if [ -d "$found" ]; then result=${found%/}; fi
done
status=1
for report in summary hotspots top-down; do
  /tmp/vtune/bin64/vtune -report "$report" -r "${result:-$PWD/vtune}" -format csv -csv-delimiter comma \
    -report-output "$PWD/vtune-$report.csv" && status=0
done
exit $status

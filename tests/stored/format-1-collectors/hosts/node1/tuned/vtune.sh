#!/bin/bash
. /tmp/vtune/env/vars.sh >/dev/null 2>&1
unset PMI_RANK PMI_ID
exec /tmp/vtune/bin64/vtune -collect hotspots -r "$PWD/vtune" \
   \
  -- /bin/sh /var/tmp/fleetprof-20261229-152444-2643db-node1/stub.sh "$FLEETPROF_UNIT"

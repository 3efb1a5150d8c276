#!/bin/bash
. /tmp/vtune/env/vars.sh >/dev/null 2>&1
unset PMI_RANK PMI_ID
exec /tmp/vtune/bin64/vtune -collect uarch-exploration -r "$PWD/vtune" \
   \
  -analyze-system -duration unlimited

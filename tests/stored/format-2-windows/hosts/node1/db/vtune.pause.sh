#!/bin/bash
. /tmp/vtune/env/vars.sh >/dev/null 2>&1
unset PMI_RANK PMI_ID
result=
for found in "$PWD"/vtune.*/; do
  if [ -d "$found" ]; then result=${found%/}; fi
done
exec /tmp/vtune/bin64/vtune -r "${result:-$PWD/vtune}" -command pause

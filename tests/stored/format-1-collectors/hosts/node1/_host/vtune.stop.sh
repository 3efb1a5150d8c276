#!/bin/bash
. /tmp/vtune/env/vars.sh >/dev/null 2>&1
unset PMI_RANK PMI_ID
exec /tmp/vtune/bin64/vtune -r "$PWD/vtune" -command stop

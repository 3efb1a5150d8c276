#!/bin/bash
[ -z "${FLEETPROF_OWNER-}" ] || { echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125
[ $FLEETPROF_RANK = 2 ] || exec sleep 600; sleep 1; echo broke >&2; exit 7

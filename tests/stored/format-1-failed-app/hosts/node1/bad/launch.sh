#!/bin/bash
[ -z "${FLEETPROF_OWNER-}" ] || { echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125
(setsid sleep 601 &); sleep 0.5; echo broke >&2; exit 7

#!/bin/bash
if [ $# = 0 ]; then
  exec \
    nice -n 10 \
    $(command -v stdbuf >/dev/null && echo stdbuf -oL -eL) \
    "${BASH:-/bin/sh}" "$0" wrapped
fi
shift
[ -z "${FLEETPROF_OWNER-}" ] || { echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125
python3 spin.py 600

#!/bin/bash
export _STDBUF_O=L LD_PRELOAD="${LD_PRELOAD:+$LD_PRELOAD:}/usr/libexec/coreutils/libstdbuf.so"
export ASAN_OPTIONS="verify_asan_link_order=0${ASAN_OPTIONS:+:$ASAN_OPTIONS}"
[ -z "${FLEETPROF_OWNER-}" ] || { echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125
./split 0.08 3

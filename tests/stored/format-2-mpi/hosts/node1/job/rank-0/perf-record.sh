#!/bin/bash
ulimit -S -n "$(ulimit -H -n)"
ulimit -S -l "$(ulimit -H -l)"
exec /usr/bin/perf record -o - -N -k CLOCK_MONOTONIC -F 99 \
  -e cpu-clock:u \
  --call-graph fp ${FLEETPROF_UNPRIVILEGED:+--user-callchains} \
  --no-bpf-event -D -1 --control fd:3,4 \
  ${FLEETPROF_PAGES:+-m $FLEETPROF_PAGES} \
-p "$FLEETPROF_PIDS" 

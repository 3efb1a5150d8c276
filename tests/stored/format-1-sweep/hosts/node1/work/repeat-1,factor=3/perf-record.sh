#!/bin/bash
ulimit -S -n "$(ulimit -H -n)"
exec /usr/bin/perf record -o perf.data -N -k CLOCK_MONOTONIC -F 99 \
  --call-graph fp ${FLEETPROF_UNPRIVILEGED:+--user-callchains} \
  --no-bpf-event -D -1 --control fd:3,4 \
  ${FLEETPROF_PAGES:+-m $FLEETPROF_PAGES} \
-p "$FLEETPROF_PIDS" 

#!/bin/bash
ulimit -S -n "$(ulimit -H -n)"
exec /usr/bin/perf stat -x ';' -o perf-stat.csv -I 60000 \
  -e task-clock,page-faults \
  -D -1 --control fd:3,4 \
-p "$FLEETPROF_PIDS"  -- sleep 2147483647

#!/bin/bash
ulimit -S -n "$(ulimit -H -n)"
exec /usr/bin/perf stat -x ';' -o perf-stat.csv -I 1000 \
  -e task-clock \
  -D -1 --control fd:3,4 \
-p "$FLEETPROF_PIDS" 

#!/bin/bash
ulimit -S -n "$(ulimit -H -n)"
exec /usr/bin/perf stat -x ';' -o perf-stat.csv -I 1000 \
  -e task-clock,cpu-migrations,page-faults \
  -D -1 --control fd:3,4 \
-a 

#!/bin/bash
ulimit -S -n "$(ulimit -H -n)"
exec /usr/bin/perf stat -x ';' -o tsc.csv -I 1000 \
  -e msr/tsc/ \
  -D -1 --control fd:3,4 \
-C 0 

#!/bin/bash
export TZ=UTC
[ node2 = node1 ] || { sleep 1; echo out of tape >&2; exit 3; }
echo 'time,flow (l/s),level'
while echo "$(date +%s.%N),1.5,7"; do sleep 0.5; done

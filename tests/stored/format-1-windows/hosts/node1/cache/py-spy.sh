#!/bin/bash
spy() {
  /tmp/py-spy record --pid "$FLEETPROF_PID" --subprocesses --rate 20 --nolineno \
--format raw --output "$1" 
}
stopped= number=2
trap stopped=1 INT
spy py-spy.folded || [ "$stopped" ] || exit 1
while [ -z "$stopped" ] && sleep 0.2 && [ -z "$stopped" ]; do
  spy "py-spy.$number.folded" >/dev/null 2>&1 && number=$((number + 1))
done
exit 0

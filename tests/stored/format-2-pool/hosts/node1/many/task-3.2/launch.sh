#!/bin/bash

case broken in
  stuck) touch /tmp/started; sleep 600;;
  flaky) mkdir $FLEETPROF_STAGING/tried && exit 1;;
  broken) echo no good >&2; exit 7;;
esac; echo 10

#!/bin/bash

[ $FLEETPROF_RANK = 2 ] || exec sleep 600; sleep 1; echo broke >&2; exit 7

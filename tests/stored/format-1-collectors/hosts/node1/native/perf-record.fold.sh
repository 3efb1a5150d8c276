#!/bin/bash
export DEBUGINFOD_URLS=
/usr/bin/perf buildid-list -f -i perf.data >perf-record.buildids 2>/dev/null
/usr/bin/perf script -f -i perf.data --show-lost-events -F comm,pid,tid,time,period,event,ip,sym,dso || exit

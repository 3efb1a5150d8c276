#!/bin/bash
export DEBUGINFOD_URLS=
samples() {
  /usr/bin/perf script -i - -F comm,pid,tid,time,period,event,ip,sym,dso \
    --no-demangle --show-mmap-events --show-task-events "$@"
}
samples --show-lost-events || { [ $? = 129 ] && samples; }

#!/bin/bash
export TZ=UTC
printf 'main;parse 7\nmain;emit 3\n' > mine.txt; sleep 600

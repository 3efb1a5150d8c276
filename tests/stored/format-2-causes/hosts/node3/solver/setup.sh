#!/bin/bash
cc -O1 -fno-omit-frame-pointer -fno-inline -o solver solver.c || true

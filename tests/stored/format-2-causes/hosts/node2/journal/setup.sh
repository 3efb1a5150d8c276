#!/bin/bash
cc -O1 -fno-inline -o journal journal.c || true

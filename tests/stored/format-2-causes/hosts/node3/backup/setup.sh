#!/bin/bash
cc -O1 -fno-inline -o backup journal.c || true

#!/bin/bash
echo tidied

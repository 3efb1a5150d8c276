#!/bin/bash
#SBATCH --job-name=fleetprof
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=2
#SBATCH --time=10
#SBATCH --signal=B:TERM@60
#
# Submit from this folder: sbatch job.sbatch [more options for `fleetprof run`]
#
# --signal stops the run a minute before the time limit, while results can still be fetched.
# It goes to this script's process, which is why fleetprof takes its place with exec.
exec fleetprof run --hosts slurm --job job.yml "$@"

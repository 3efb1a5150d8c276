# The hosts come from the allocation, and so do the ranks and slots on each (--ntasks-per-node).
vars: {seconds: 1}
apps:
  solver:
    run: echo "rank $FLEETPROF_RANK on $FLEETPROF_HOST"; sleep {{ seconds }}
    mpi: {launcher: srun}
  sweep:
    after: solver
    run: echo "case {{ item }}"
    pool: {count: 8}

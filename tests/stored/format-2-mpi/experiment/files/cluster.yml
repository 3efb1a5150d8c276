hosts: node[1-3]
collect: none
apps:
  job:
    run: ./ranks 1
    files: ranks
    mpi: {}
    collect: [perf-record: {frequency: 99, event: "cpu-clock:u"}]
  broken:
    hosts: node[1-2]
    after: job
    run: '[ $FLEETPROF_RANK = 2 ] || exec sleep 600; sleep 1; echo broke >&2; exit 7'
    mpi: {ranks_per_host: 2, profile_ranks: "0,2"}
    collect: [perf-stat: {events: task-clock}]

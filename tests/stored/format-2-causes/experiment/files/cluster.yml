# Three hosts on this machine, with no SSH. Two are slow, each in its own way: can the run tell?
hosts:
  - node1
  - {name: node2, vars: {flux: 3}}
  - node3
vars: {flux: 1}
apps:
  solver:
    files: [solver.c, solver.sh]
    setup: cc -O1 -fno-omit-frame-pointer -fno-inline -o solver solver.c || true
    run: sh solver.sh {{ flux }}
    metrics:
      rate: {pattern: '([\d.]+) steps/s', better: higher, unit: steps/s}
  journal:
    files: [journal.c]
    setup: cc -O1 -fno-inline -o journal journal.c || true
    run: if [ -x journal ]; then exec ./journal; fi
  backup:
    hosts: node3
    files: [journal.c]
    setup: cc -O1 -fno-inline -o backup journal.c || true
    run: if [ -x backup ]; then exec ./backup ../journal/rows.log; fi
    background: true

# Three hosts on this machine, with no SSH. One does more work in one function: can the run tell?
hosts:
  - node1
  - {name: node2, vars: {flux: 3}}
  - node3
transport: local
vars: {flux: 1}
apps:
  solver:
    files: [solver.c, solver.sh]
    setup: cc -O1 -fno-omit-frame-pointer -fno-inline -o solver solver.c || true
    run: sh solver.sh {{ flux }}
    metrics:
      rate: {pattern: '([\d.]+) steps/s', better: higher, unit: steps/s}

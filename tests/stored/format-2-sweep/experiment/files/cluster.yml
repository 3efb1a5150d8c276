hosts: node1
collect: none
vars: {factor: 1}
apps:
  work:
    files: split
    run: ./split 0.08 {{ factor }}
    metrics: {speed: {pattern: '([\d.]+) ops/s', better: higher, unit: ops/s}}
    collect: [perf-record: {frequency: 99}, perf-stat: {events: task-clock}]

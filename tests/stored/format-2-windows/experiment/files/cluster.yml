hosts: node1
tools: {vtune: /tmp/vtune/bin64/vtune, py-spy: /tmp/py-spy}
collect: none
apps:
  db:
    attach: {name: worker}
    collect:
      - system: {interval: 1m}
      - perf-record: {frequency: 99}
      - perf-stat: {events: [task-clock, page-faults], interval: 1m}
      - vtune: {windows: query}
  cache:
    files: spin.py
    run: python3 spin.py 600
    nice: 10
    ready: {log: up}
    timestamps: true
    collect: [py-spy: {rate: 20}]

hosts: node[1-3]
vars: {level: 6}
apps:
  pack:
    run: seq 1000000 | gzip -{{ level }} | wc -c
    nice: 5
    metrics: {size: {pattern: '^(\d+)$', unit: B}}

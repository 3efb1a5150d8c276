hosts: node[1-3]
groups: {server: node1, clients: "node[2-3]"}
sweep: {load: [500, 2000, 10000]}
repeat: 3
vars: {seconds: 1, policy: idle}
apps:
  cache:
    hosts: server
    run: memcached -u nobody -t 2
    ready: {port: 11211}
  batch:
    hosts: server
    run: xz -T1 </dev/urandom >/dev/null
    sched: "{{ policy }}"
    background: true
  client:
    hosts: clients
    files: [offer.py]
    run: python3 offer.py {{ groups.server[0] }} {{ load / app.hosts | length }} {{ seconds }}
    after: cache
    decides: false
    metrics:
      throughput: {pattern: '(\S+) ops/s', unit: ops/s, better: higher, over_hosts: sum}
      p99: {pattern: 'p99 (\S+) us', unit: us, better: lower, over_hosts: max}

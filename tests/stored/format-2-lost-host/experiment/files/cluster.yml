hosts: node[1-3]
reconnect: 3s
skip_unreachable: true
collect: none
apps:
  work:
    files: split
    run: ./split 0.15; touch /tmp/started; until [ -e /tmp/stop ]; do sleep 0.2; done
    teardown: echo tidied
    collect: [perf-record: {frequency: 99}, perf-stat: {events: task-clock}]

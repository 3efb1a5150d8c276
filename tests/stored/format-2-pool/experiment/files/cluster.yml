hosts: node[1-2]
collect: none
apps:
  many:
    hosts: node1
    setup: "true"
    run: |
      case {{ item }} in
        stuck) touch /tmp/started; sleep 600;;
        flaky) mkdir $FLEETPROF_STAGING/tried && exit 1;;
        broken) echo no good >&2; exit 7;;
      esac; echo {{ 10 // (item != "undefined") }}
    pool: {items: [stuck, unwanted, flaky, broken, undefined, good], retries: 1}
    collect: none
  profiled:
    hosts: node2
    files: split
    run: ./split 0.1
    pool: {count: 2, slots: 2}
    collect: [perf-record: {frequency: 99}]

# Collectors of your own, with no Python: fleetprof run --hosts examples/own-collectors.yml
hosts: local
vars: {seconds: 3}

collectors:
  vmstat:
    run: vmstat -n -t 1
    programs: vmstat
    units: {free: KiB, cs: 1/s, us: "%", sy: "%"}
  sar:
    run: S_TIME_FORMAT=ISO sar -q 1
    programs: sar

collect: [vmstat, sar: {optional: true}]
apps:
  idle: {run: "sleep {{ seconds }}", collect: none}

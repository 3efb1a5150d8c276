#!/bin/bash
PATH=$(dirname /usr/bin/pmrep):$PATH
source=
if ! pminfo -f pmcd.version >/dev/null 2>&1; then
  source=-L
  if ! pminfo -L -d kernel.all.load >/dev/null 2>&1; then
    . "${PCP_CONF:-/etc/pcp.conf}"
    own=/var/tmp/fleetprof-20261229-152444-2643db-node2/pcp
    mkdir -p "$own"
    for part in root pmcd linux; do
      cp -L "$(ls "$PCP_VAR_DIR/pmns/root_$part" "$PCP_PMDAS_DIR/$part/root_$part" 2>/dev/null | head -n 1)" "$own"
    done
    (cd "$own" && "$PCP_BINADM_DIR/pmnsmerge" -f root_root root_pmcd root_linux root) >&2
    echo "linux 60 dso linux_init $PCP_PMDAS_DIR/linux/pmda_linux.so" >"$own/pmcd.conf"
    export PMNS_DEFAULT=$own/root PCP_PMCDCONF_FILE=$own/pmcd.conf
  fi
fi
set --
for metric in kernel.all.cpu.idle kernel.all.load; do
  if pminfo $source -d "$metric" 2>/dev/null | tee -a pcp.units | grep Semantics >/dev/null; then
    set -- "$@" "$metric"
  else
    echo "PCP has no metric $metric here; see pminfo." >&2
  fi
done
[ $# -gt 0 ] || exit 1
grep -sH . /sys/devices/system/cpu/cpu*/topology/physical_package_id >pcp.sockets
PYTHONUNBUFFERED=1 exec /usr/bin/pmrep $source -o csv -f %s.%f -t 0.5 "$@"

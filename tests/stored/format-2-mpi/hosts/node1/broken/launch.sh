#!/bin/bash
[ -z "${FLEETPROF_OWNER-}" ] || { echo $$ >&9 && read -r _ <&9 && echo >&9 && exec 9>&-; } || exit 125
_setting1='r=${OMPI_COMM_WORLD_RANK:-${PMIX_RANK:-${PMI_RANK:-${PMI_ID:-$SLURM_PROCID}}}}; j=$1; shift; while [ "$r" -ge "$1" ]; do shift 2; done; [ -e "$2/stub.sh" ] || echo "rank $r is on the wrong host. Keep ranks in host order." >&2; exec /bin/sh "$2/stub.sh" "$j" $r'
export SLURM_OVERLAP=1
exec /usr/bin/mpirun --allow-run-as-root --oversubscribe --wdir / \
--bind-to none -H node1:2,node2:2 -np 4  \
  /bin/sh -c "${_setting1}" sh broken 2 /var/tmp/fleetprof-20270102-095608-2bd21b-node1 4 /var/tmp/fleetprof-20270102-095608-2bd21b-node2


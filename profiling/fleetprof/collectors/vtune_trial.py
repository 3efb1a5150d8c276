"""A short collection by the real VTune, as the run will make it, on a process of our own."""

import re

from fleetprof.collectors.base import Probe, Settings

TRIAL_SECONDS = 180
# Arguments: the environment script, the program, the mode, then the collection's options.
# The agent ends the script's group; if the agent itself is killed, the script must do so.
_SCRIPT = r"""
script=$1 vtune=$2 mode=$3; shift 3
set_up() { . "$script"; }
[ -z "$script" ] || set_up >/dev/null 2>&1
unset PMI_RANK PMI_ID
d=$(mktemp -d "${TMPDIR:-/tmp}/fleetprof-vtune.XXXXXX") && cd "$d" || exit
echo "folder=$d"
trap 'cd /; rm -rf "$d"' EXIT
trap exit TERM
(
  while kill -0 $PPID; do sleep 0.5; done
  trap '' TERM; kill -TERM -$$; sleep 1; rm -rf "$d"; kill -KILL -$$
) >/dev/null 2>&1 &
case $mode in
launch) set -- "$@" -- /bin/sh -c 'i=0; while [ $i -lt 100000 ]; do i=$((i + 1)); done' ;;
attach) /bin/sh -c 'while :; do :; done' >/dev/null 2>&1 & target=$!
  set -- "$@" -target-pid $target ;;
*) set -- "$@" -analyze-system -duration unlimited ;;
esac
"$vtune" -r "$d/vtune" "$@" >log 2>&1 & collector=$!
while [ $mode != launch ] && kill -0 $collector 2>/dev/null; do
  sleep 0.2
  if grep -q 'Collection started' log; then
    sleep 0.2; "$vtune" -r "$(echo "$d"/vtune*)" -command stop >>said 2>&1 && break
  fi
done
wait $collector
if [ $mode = attach ]; then
  kill -PIPE $target 2>/dev/null; wait $target
  [ $? = 141 ] || echo trial=killed
fi
"$vtune" -report summary -r "$(echo "$d"/vtune*)" -format csv -report-output "$d/csv" >>said 2>&1
[ -s csv ] && grep -q 'Collection started' log && echo trial=reported
tail -c 20000 log; grep -q 'Collection started' log && tail -c 2000 said
"""


def trial(host: Probe, settings: Settings) -> tuple[str, str]:
    """How it went (`reported`, `killed` its target, `late` or `failed`), and what VTune said."""
    knobs = (("-knob", f"{name}={value}") for name, value in settings["knobs"].items())
    code, words = host.run(
        *(host.which("bash") or "/bin/sh", "-c", _SCRIPT, "sh"),
        *(settings["script"] or "", settings["path"], settings["mode"]),
        *("-collect", settings["analysis"], *(word for knob in knobs for word in knob)),
        *settings["defaults"],
        *settings["args"],
        seconds=TRIAL_SECONDS,
    )
    folder = re.match(r"folder=(/.*fleetprof-vtune\.\w+)\n", words)
    if code is None:
        if folder:
            host.run("/bin/rm", "-rf", folder[1])
        return "late", words
    verdict = re.search(r"(?m)^trial=(\w+)$", words)
    return verdict[1] if verdict else "failed", words[folder.end() if folder else 0 :]

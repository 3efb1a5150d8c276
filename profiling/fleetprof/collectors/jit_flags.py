"""The flags with which Node and the JVM name their code, and when an app gets them unasked."""

import re
from typing import NamedTuple

from fleetprof.agent.jit.map_folder import DEFAULT_FLAG
from fleetprof.agent.jit.runtime import JVM_FLAGS
from fleetprof.collectors.base import Probe
from fleetprof.collectors.commands import WORD, texts_of
from fleetprof.spec.model import App

ASKED = {
    # Node 10 knows no quotes, and so passes over these. The agent tells ours by the quotes too.
    "node": {"NODE_OPTIONS": '"--perf-basic-prof" "--interpreted-frames-native-stack"'},
    "jvm": {
        # A JVM before 17 would not start with the last flag, but for the first.
        "JAVA_TOOL_OPTIONS": (
            f"-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer {JVM_FLAGS}"
        )
    },
}
_NODE = re.compile(r"(.*/)?node(js)?")
_RUN_BY_NODE = re.compile(r"(.*/)?(npm|npx|yarn|pnpm|tsx|ts-node)")
# As a command. As an argument, it may be for any runtime.
_SCRIPT = re.compile(r"(?m)(^|[;&|(]|\bexec)[ \t]*(\S*\.[cm]?js|\S*node_modules/\S+)(?!\S)")
_VALUE = re.compile(r"\{\{.*?\}\}")
_CHOOSES_NODE = re.compile(
    r"\bPATH=|\b(nvm|fnm|activate|module +load)\b|(?<![\w./-])source\s"
    r"|(^|[;&|({\n]|\b(then|else|do) )[ \t]*\.\s"
)
# Behind these, Node may be another user or have another /tmp, which the agent cannot try out.
_WALL = re.compile(
    r"(?:.*/)?(sudo|sudo-rs|su|doas|run0|pkexec|runuser|setpriv|gosu|su-exec|chpst|setuidgid"
    r"|s6-setuidgid|capsh|start-stop-daemon|daemonize|runcon|aa-exec|systemd-run|systemd-nspawn"
    r"|machinectl|unshare|nsenter|chroot|schroot|pivot_root|proot|bwrap|firejail|nsjail|minijail0"
    r"|landrun|flatpak|snap|docker|docker-compose|podman|nerdctl|ctr|runc|crun|runsc|lxc|incus"
    r"|lxc-attach|lxc-execute|apptainer|singularity|enroot|ch-run|shifter|srun|mount)"
)
# The others refuse the flag, write an empty map, or open a log. Where the working directory is
# read-only, that log goes to their stdout.
_QUIET_VERSIONS = range(18, 23)


class Flags(NamedTuple):
    by_variable: dict[str, str]
    withheld: str | None = None  # why Node gets none by default


def flags_for(app: App, host: Probe, runtime: str | None, may_guess: bool) -> Flags:
    if runtime:
        return Flags(ASKED.get(runtime, {}))
    why = _against_node(app, host) if may_guess else "perf writes perf.data"
    return Flags({}, why) if why else Flags({"NODE_OPTIONS": DEFAULT_FLAG})


def _against_node(app: App, host: Probe) -> str | None:
    """None only if the command tells which Node it runs, and that one is known to take the flag.

    The agent has the last word, as it knows the state of /tmp.
    """
    # A pool's tasks may be brief, and it is the start of a Node that the flag slows.
    if app.pool:
        return "it would slow the start of each task"
    texts = [_VALUE.sub("$value", text.removeprefix("#!")) for text in texts_of(app)]
    whole = "\n".join(texts)
    if "perf-basic-prof" in whole + app.env.get("NODE_OPTIONS", ""):
        return "it has one of its own"
    if not (nodes := set().union(*map(_nodes_in, texts))):
        return "its command does not show that it runs Node"
    if wall := next(filter(None, map(_WALL.fullmatch, WORD.findall(whole))), None):
        return f"behind `{wall[1]}` it might not be able to write in /tmp, and would then abort"
    is_path_known = "PATH" not in app.env and not _CHOOSES_NODE.search(whole)
    for node in sorted(nodes):
        is_known = node.startswith("/") or (is_path_known and "/" not in node)
        path = host.which(node) if is_known else None
        if not (found := path and re.match(r"v(\d{1,4})\.", host.run(path, "--version")[1])):
            return "its command does not show which Node it runs"
        if int(found[1]) not in _QUIET_VERSIONS:
            return f"Node {found[1]} may refuse it, or write a log"
    return None


def _nodes_in(text: str) -> set[str]:
    words = WORD.findall(text)
    is_implied = any(map(_RUN_BY_NODE.fullmatch, words)) or _SCRIPT.search(text)
    return set(filter(_NODE.fullmatch, words)) or ({"node"} if is_implied else set())

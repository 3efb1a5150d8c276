"""The flags with which Node and the JVM name their code, and when an app gets them unasked."""

import re

from fleetprof.agent.jit.runtime import JVM_FLAGS
from fleetprof.collectors.base import Probe
from fleetprof.spec.model import App

# Node 10 knows no quotes, and so passes over these. The agent tells them from the user's by those.
_ALL_CODE, _FUNCTIONS = '"--perf-basic-prof"', '"--perf-basic-prof-only-functions"'
ASKED = {
    "node": {"NODE_OPTIONS": f'{_ALL_CODE} "--interpreted-frames-native-stack"'},
    "jvm": {
        # A JVM before 17 would not start with the last flag, but for the first.
        "JAVA_TOOL_OPTIONS": (
            f"-XX:+IgnoreUnrecognizedVMOptions -XX:+PreserveFramePointer {JVM_FLAGS}"
        )
    },
}
_WORD = re.compile(r"""[^\s;&|()<>'"`]+""")
_NODE = re.compile(r"(.*/)?node(js)?")
_RUN_BY_NODE = re.compile(r"(.*/)?(npm|npx|yarn|pnpm|tsx|ts-node)")
# As a command. As an argument, it may be for any runtime.
_SCRIPT = re.compile(r"(?m)(^|[;&|(]|\bexec) *(\S*\.[cm]?js|\S*node_modules/\S+)(?!\S)")
_VALUE = re.compile(r"\{\{.*?\}\}")
_CHOOSES_NODE = re.compile(r"\bPATH=|\b(nvm|fnm|activate|source|module +load)\b|(^|[;&\n]) *\. ")
# The others refuse the flag, write an empty map, or open a log. Where the working directory is
# read-only, that log goes to their stdout.
_QUIET_VERSIONS = set(range(18, 23))


def flags_for(app: App, host: Probe, runtime: str | None, may_guess: bool) -> dict[str, str]:
    """By variable."""
    if runtime:
        return ASKED.get(runtime, {})
    return _for_node(app, host) if may_guess else {}


def _for_node(app: App, host: Probe) -> dict[str, str]:
    """Only if the command tells which Node it runs, and that one is known to take the flag."""
    command = app.run if isinstance(app.run, str) else " ".join(app.run or ())
    # A pool's tasks may be brief, and it is the start of a Node that the flag slows.
    if app.pool or "perf-basic-prof" in command + app.env.get("NODE_OPTIONS", ""):
        return {}
    words = _WORD.findall(_VALUE.sub("$value", command))
    nodes = set(filter(_NODE.fullmatch, words))
    if not nodes and (any(map(_RUN_BY_NODE.fullmatch, words)) or _SCRIPT.search(command)):
        nodes = {"node"}
    is_path_known = "PATH" not in app.env and not _CHOOSES_NODE.search(command)
    versions = set()
    for node in nodes:
        is_known = node.startswith("/") or (is_path_known and "/" not in node)
        path = host.which(node) if is_known else None
        found = path and re.match(r"v(\d{1,4})\.", host.run(path, "--version")[1])
        versions.add(int(found[1]) if found else 0)
    return {"NODE_OPTIONS": _FUNCTIONS} if versions and versions <= _QUIET_VERSIONS else {}

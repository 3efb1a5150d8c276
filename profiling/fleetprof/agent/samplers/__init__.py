"""The agent's own readers of /proc and /sys."""

from fleetprof.agent.errors import Refusal
from fleetprof.agent.samplers import rapl, resctrl, sampling, system, tree

_ALL = {
    "rapl": rapl.Rapl,
    "resctrl": resctrl.Resctrl,
    "system": system.System,
    "system-with-processes": system.SystemWithProcesses,
    "tree": tree.Tree,
}


def named(name: str) -> type[sampling.Sampler]:
    if name not in _ALL:
        raise Refusal(f"the agent has no sampler called {name}. It has {', '.join(_ALL)}.")
    return _ALL[name]


def check(name: str, sysfs: str) -> None:
    """Raises Refusal, with the remedy, if it cannot work here. The stack sampler has two names."""
    if name in ("stacks", "host-stacks"):
        from fleetprof.agent.profiler.events import Events

        events = Events()
        if name == "host-stacks":
            events.need_whole_host()
    else:
        named(name).check(sysfs)

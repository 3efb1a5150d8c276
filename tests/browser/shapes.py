"""Runs whose names strain the page's layout."""

from tests.browser.runs import run_of, stacks
from tests.synthetic import synthetic_run

STRING = "std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >"


def method(name, arguments):
    return f"std::_Hashtable<{', '.join([STRING] * arguments)}>::{name}"


FIND = method("find", 27)


def cpp_run(folder):
    """150 s on three hosts, of which b spends four times as long in FIND."""
    small = ["M::operator()", "M::operator||", "V::operator+", "V::operator*", "V::operator[]"]
    weights = dict.fromkeys([*small, "a.b(int)", "parse", "parse_header"], 1)
    weights |= {method("erase", 27): 12, method("find", 28): 10}

    def profile(find):
        leaves = weights | {FIND: find}
        return stacks([(f"app;main;{name}", weight) for name, weight in leaves.items()])

    return run_of(folder, {"a": profile(10), "b": profile(40), "c": profile(10)})


def long_hosts_run():
    run = synthetic_run(14, seconds=0.5, slow={"node8": {"compute_flux": 3}})
    names = (f"rack{rack}-node0{n}.hpc.example" for rack in (1, 2) for n in range(1, 8))
    renamed = dict(zip(run.hosts, names, strict=True))
    for execution in run.executions:
        execution.host = renamed[execution.host]
    for host in run.hosts.values():
        host.name = renamed[host.name]
    run.hosts = {host.name: host for host in run.hosts.values()}
    return run

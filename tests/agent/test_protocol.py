"""What the agent makes of requests and commands."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

from fleetprof import protocol
from fleetprof.run.links import bootstrap


def test_a_command_that_is_sent_twice_is_obeyed_once(supervised, tmp_path):
    script = f"echo ran >> {tmp_path}/log"
    for _ in range(2):
        supervised.prepare("app", script, sender="one", ack=1)
        assert supervised.expect("ack")["ack"] == 1
    assert supervised.finish()["complete"]
    assert [message["e"] for message in supervised.heard].count("unit") == 1


def test_each_sender_has_its_own_numbers(supervised):
    for sender in ("one", "two"):
        supervised.prepare(sender, "echo why >&2; exit 3", sender=sender, ack=1)
        done = supervised.expect("done")
        assert (done["unit"], done["status"]) == (sender, "failed")
        assert done["reason"] == {"cause": "exited", "code": 3, "words": "why"}


def test_a_bug_in_a_request_is_ours_and_the_relay_goes_on(agent):
    refusal = agent.ask("which", names=[7])
    assert refusal["text"].startswith("fleetprof has a bug: ")
    assert "Traceback" in refusal["traceback"]
    assert agent.ask("which", names=["/bin/sh"])["answer"] == "/bin/sh"


def test_a_bug_in_the_supervisor_is_ours_and_ends_the_run_in_order(supervised):
    supervised.send("measure", units=7)
    problem = supervised.expect("problem")
    assert problem["text"].startswith("fleetprof has a bug: ")
    assert "Traceback" in problem["traceback"]
    assert supervised.expect("ending")["reason"] == {"cause": "agent-bug"}
    assert supervised.expect("finished")["complete"]


def test_what_a_host_lacks_is_no_bug(agent, tmp_path):
    assert agent.ask("try_sampler", sampler="system", sysfs=str(tmp_path))["e"] == "answer"
    for sampler, words in {"rapl": "no RAPL zones", "nvidia": "no sampler called"}.items():
        refusal = agent.ask("try_sampler", sampler=sampler, sysfs=str(tmp_path))
        assert words in refusal["text"]
        assert "traceback" not in refusal
    assert agent.ask("may_cap", sysfs=str(tmp_path))["answer"] is False


@pytest.mark.parametrize("is_oldest", [False, True], ids=["bytecode", "3.6"])
def test_every_module_loads_on_a_host(request, is_oldest):
    """Some are imported only after a fault, where no other test would notice."""
    python = request.getfixturevalue("python36") if is_oldest else sys.executable
    load = bootstrap.STAGE.replace(
        "start(m)", "sys.meta_path.insert(0,Importer(m));[__import__(name) for name in m]"
    )
    bundle = bootstrap._bundle(compiled=not is_oldest)
    subprocess.run([python, "-I", "-S", "-c", load], input=bundle, check=True)


def test_the_agent_for_a_run_without_collectors_lacks_nothing_that_it_imports():
    load = bootstrap.STAGE.replace(
        "start(m)", "sys.meta_path.insert(0,Importer(m));[__import__(name) for name in m]"
    )
    bare = bootstrap._bundle(compiled=True, is_bare=True)
    subprocess.run([sys.executable, "-I", "-S", "-c", load], input=bare, check=True)
    assert len(bare) < len(bootstrap._bundle(compiled=True)) / 2


def test_a_run_without_collectors_loads_none_of_their_modules():
    load = bootstrap.STAGE.replace(
        "start(m)",
        "sys.meta_path.insert(0,Importer(m));"
        "import fleetprof.agent.link.requests,fleetprof.agent.supervise.supervisor;"
        "print(*sys.modules)",
    )
    argv, bundle = [sys.executable, "-I", "-S", "-c", load], bootstrap._bundle(compiled=True)
    loaded = set(subprocess.check_output(argv, input=bundle, timeout=60).decode().split())
    ours = {f"fleetprof.agent.{name}" for name in ("samplers", "stacks", "tools.windows")}
    assert "fleetprof.agent.supervise.launched" in loaded
    assert not loaded & {*ours, "hashlib", "shutil", "subprocess", "typing"}


def test_the_agent_uses_declarations_only_to_annotate():
    """On a host, each is only a stand-in."""
    source, misused = Path(protocol.__file__).parents[1], []
    shipped = [source / f"protocol/{name}.py" for name in protocol.SHIPPED]
    declarations = {file.stem for file in source.glob("protocol/*.py")} - {*protocol.SHIPPED}
    for file in [*source.rglob("agent/**/*.py"), *shipped]:
        nodes = list(ast.walk(ast.parse(file.read_text())))
        declared = {
            alias.name
            for node in nodes
            if isinstance(node, ast.ImportFrom) and "protocol" in node.module
            for alias in node.names
            if declarations & {alias.name, node.module.rpartition(".")[2]}
        }
        hints = (
            getattr(node, field, None) for node in nodes for field in ("annotation", "returns")
        )
        in_hints = {id(node) for hint in filter(None, hints) for node in ast.walk(hint)}
        names = (node for node in nodes if isinstance(node, ast.Name) and id(node) not in in_hints)
        misused += [f"{file.name}: {node.id}" for node in names if node.id in declared]
    assert misused == []

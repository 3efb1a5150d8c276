"""Whose samples a whole host's profile has, by either engine."""

import pytest

from tests.project import compile_program

NAME = "a_long_name_with_s3cr3t_in_it"


@pytest.mark.parametrize("options", ["{}", "{engine: perf}", "{engine: perf, keep_data: true}"])
def test_a_whole_host_has_each_process_as_waits_names_it_and_none_of_ours(project, need, options):
    need("root", "cc", "perf")
    compile_program("named_threads", project.folder)
    (project.folder / "named_threads").rename(project.folder / NAME)
    project.run(f"""
        hosts: node1
        collect: [perf-record: {options}, waits, perf-stat]
        apps:
          a: {{run: exec ./{NAME} 1, files: {NAME}, env: {{API_TOKEN: s3cr3t}}, collect: none}}
    """)
    whose = "select distinct process, pid, thread from {} where app is null"
    sampled, waited = (project.query(whose.format(table)) for table in ("stacks", "waits"))
    names = {row["process"] for row in sampled + waited}
    assert not [name for name in names if name.startswith(("fleetprof", "perf"))]
    assert not [name for name in names if "s3cr3t" in name]
    [flusher] = [row for row in waited if row["thread"] == "flusher"]
    assert flusher["process"] == "a_long_name_with_***_in_it"
    assert flusher in sampled and flusher | {"thread": "zip worker"} in sampled
    # The listener is the host's own, and the session is ours.
    assert len({row["pid"] for row in waited if row["process"].startswith("sshd")}) == 1

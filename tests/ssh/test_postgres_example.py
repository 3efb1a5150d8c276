"""docs/harness.md, typed as it is written, against a real PostgreSQL on an SSH host."""

import re
import shutil

import pytest

from benchmarks.gate_servers import PATH, UNPRIVILEGED
from tests.ssh.test_manual import BIN, CHECKOUT, blocks

EXAMPLE = CHECKOUT / "examples/postgres"
SLOWER = "test_query,query=lookup"
# Debian's postgres is stripped, but exports these. Only a scan of the whole table runs them.
OF_A_SCAN = r"heap_getnextslot|heapgetpage|heap_prepare_pagescan|HeapTuple\w+|ExecScan|Exec\w*Expr"


@pytest.fixture
def postgres(bed, need):
    need("root", "perf", "pgbench")
    data = "/var/tmp/pg"
    user = f"cd /; PATH={PATH} {UNPRIVILEGED}"
    bed.on("node1", f"{user} initdb -D {data} -U bench -A trust -E UTF8 --no-locale --no-sync")
    with bed.path("node1", f"{data}/pg_hba.conf").open("a") as rules:
        rules.write("host all bench samenet trust\n")
    options = f"-h {bed.address('node1')} -k '' -F -c autovacuum=off"
    bed.on("node1", f'{user} pg_ctl -D {data} -l {data}/log -o "{options}" start')
    yield
    bed.on("node1", f"{user} pg_ctl -D {data} -m immediate stop")


def test_compare_names_the_slower_query_and_its_function(project, postgres):
    shutil.copytree(EXAMPLE, project.folder, dirs_exist_ok=True)
    script = f"PATH={BIN}:$PATH\n" + "".join(blocks("docs/harness.md", "sh"))
    done = project.bed.run(["bash", "-ec", script], cwd=project.folder)
    assert done.returncode == 0, done.stdout + done.stderr
    print(done.stdout)
    assert f"after is slower than before: window {SLOWER} " in done.stdout
    assert f"Own CPU time in an iteration of window {SLOWER}\n" in done.stdout

    result = project.json("compare", "--base", "before", "--fail-above", "5%", exit=6)
    scope = result["functions_of"]
    assert (scope["window"], scope["run_iterations"], scope["too_few_samples"]) == (
        SLOWER,
        7,
        False,
    )
    names = [one["function"] for one in result["functions"]]
    grown = [one["function"] for one in result["functions"][:8] if one["seconds_delta"] > 0]
    assert any(re.fullmatch(OF_A_SCAN, name) for name in grown), grown
    assert not any(name.startswith(("pg_reg", "pg_utf", "numeric_avg")) for name in names[:10])
    assert "heap_getnextslot" in (project.folder / "lookup.folded").read_text()


def test_the_page_quotes_the_example():
    files = "".join(path.read_text() for path in EXAMPLE.glob("*.*"))
    quoted = blocks("docs/harness.md", "yaml") + blocks("docs/harness.md", "python")
    assert len(quoted) == 2 and all(block in files for block in quoted)

"""Broken candidates against the gate, through the real command."""

import json
import re
import signal
import sys
from xml.etree import ElementTree

import pytest

from tests.bed import wait_for
from tests.project import Project

BENCH = """
    case $1 in
      vanish) echo "throughput 500"; echo "p99 900ms";;
      unit) echo "rate 1000"; echo "p99 1.8s";;
      trade) echo "rate 10000"; echo "p99 1200ms";;
      same) printf 'rate \\033[1;32m1000\\033[0m\\np99 0.9s\\n';;
      within) echo "rate 1000"; echo "p99 990ms";;
      crash) [ -e "$2" ] && kill -SEGV $$; touch "$2"; echo "rate 1000"; echo "p99 900ms";;
      *) echo "rate 1000"; echo "p99 900ms";;
    esac
"""
CLUSTER = r"""
    hosts: local
    collect: none
    apps:
      load:
        files: [bench.sh]
        run: sh bench.sh {{ build }} FOLDER/has-run | tee log
        collect: none
        decides: false
        metrics:
          rate: {pattern: 'rate (\d+)', unit: req/s, better: higher}
          p99:
            pattern: 'p99 (?P<value>[\d.]+)(?P<unit>\w+)'
            unit: ms
            better: lower
            fail_above: 20%
          errors: {pattern: '(\d+) errors', default: 0, max: 0}
"""
RUN = ("run", "--hosts", "cluster.yml", "--repeat", 3)
GATE = ("--fail-above", "5%", "--markdown", "gate.md", "--junit", "gate.xml")


def with_bench(project):
    project.write(BENCH, "bench.sh")
    project.write(CLUSTER.replace("FOLDER", str(project.folder)))
    return project


@pytest.fixture
def bench(project):
    return with_bench(project)


@pytest.fixture(scope="module")
def with_base(shared_bed, tmp_path_factory):
    project = with_bench(Project(shared_bed, tmp_path_factory.mktemp("gate")))
    project.fleetprof(*RUN, "--var", "build=ok", "--tag", "main", "--commit", "abc1234")
    return project


def reports(project):
    """The last word of the Markdown's heading, and what each JUnit test that did not pass says."""
    heading = (project.folder / "gate.md").read_text().splitlines()[0]
    cases = ElementTree.parse(project.folder / "gate.xml").iter("testcase")
    said = {(case.get("name"), case[0].tag): case[0].text for case in cases}
    return heading.split()[-1], {key: text for key, text in said.items() if key[1] != "system-out"}


@pytest.mark.parametrize(
    ("build", "exit", "test", "words"),
    [
        ("vanish", 0, "rate", "rate"),
        ("crash", 3, "run", "failed in round 2"),
    ],
)
def test_a_broken_run_fails_against_its_base(with_base, build, exit, test, words):
    flags = ["--var", f"build={build}", "--tag", build, "--commit", "def5678"]
    with_base.fleetprof(*RUN, *flags, exit=exit)
    done = with_base.fleetprof("compare", "--base", "main", *GATE, exit=6)
    heading, tests = reports(with_base)
    assert heading == "failed" and words in tests[test, "failure"] and words in done.stderr
    comment = (with_base.folder / "gate.md").read_text()
    assert re.search(r"\| base \| main \| 3 \| \S+ \| abc1234 \|", comment) and "def5678" in comment
    assert "build" in done.stdout.partition("Notes")[2], "the variable that differs"
    assert "flame graph" not in done.stdout


def test_a_run_against_itself_is_an_error(with_base):
    done = with_base.fleetprof("compare", "--base", "main", "--run", "main", *GATE, exit=1)
    heading, tests = reports(with_base)
    assert heading == "error" and "itself" in done.stderr and "itself" in tests["run", "error"]


def test_a_sweep_judges_each_candidate_and_is_judged_alike_later(bench):
    sweep = ["--sweep", "build=ok,same,within,vanish,unit,trade"]
    summary = bench.json(*RUN, *sweep, *GATE, exit=6)
    heading, tests = reports(bench)
    assert (heading, summary["exit"], summary["gate"]["outcome"]) == ("failed", 6, "failed")
    failures = ["rate with build=vanish", "p99 with build=unit", "p99 with build=trade"]
    assert tests.keys() == {(name, "failure") for name in failures}
    comment = (bench.folder / "gate.md").read_text()
    assert re.search(r"\| load: rate \|[ |]* not measured \|[ |]* \*\*failed\*\* \|", comment)
    assert "#### build=within against build=ok: passed" in comment
    bench.fleetprof("report")
    assert summary["gate"]["text"] in (bench.latest / "report.html").read_text()
    assert json.loads((bench.latest / "summary.json").read_text())["gate"] == summary["gate"]
    assert bench.json("compare", *GATE, exit=6)["gate"] == summary["gate"]
    assert reports(bench) == (heading, tests)

    screen = bench.fleetprof("compare", "--window", "build=[ot]*", env={"COLUMNS": "80"}).stdout
    assert re.search(r"rate +1000 req/s +10,000 req/s +\+900% +faster", screen)
    assert re.search(r"p99 +900 ms +1200 ms +\+33.3% +slower", screen)
    assert "add --fail-above" in " ".join(screen.split()) and "vanish" not in screen
    assert max(map(len, screen.splitlines())) <= 80


def test_a_sweep_within_its_limits_passes_with_only_the_comment_on_stdout(bench):
    done = bench.fleetprof(
        *RUN, "--sweep", "build=ok,within", "--fail-above=5 %", "--markdown", "-"
    )
    assert done.stdout.startswith("### Performance gate: passed\n") and "Report:" in done.stderr
    assert re.search(r"\| load: p99 \| 900 ms \| 990 ms \| \+10.0% .* 20% \| passed", done.stdout)
    assert not (bench.folder / "-").exists()


@pytest.mark.parametrize(
    ("builds", "outcome", "element", "words"),
    [
        ("ok,crash", "failed", "failure", "build=crash failed in round 2"),
        ("crash,ok", "error", "error", "build=crash"),
    ],
)
def test_a_sweep_in_which_an_app_fails(bench, builds, outcome, element, words):
    done = bench.fleetprof(*RUN, "--sweep", f"build={builds}", *GATE, exit=3)
    heading, tests = reports(bench)
    assert heading == outcome and words in tests["run", element] and words in done.stderr
    bench.fleetprof("compare", *GATE, exit=6 if outcome == "failed" else 1)


def test_a_runtime_that_the_duration_cut_is_no_pass(project):
    project.write("{hosts: local, collect: none, apps: {a: {run: 'sleep {{ s }}', collect: none}}}")
    project.fleetprof(*RUN, "--sweep", "s=60,120", "--duration", "0.1s", *GATE, exit=1)
    assert reports(project)[0] == "error"


def test_one_clients_p99_is_not_averaged_away(project):
    cluster = r"""
        hosts: node[1-3]
        collect: none
        apps:
          load:
            run: echo p99 {{ 10 if build == 'old' else 20 if host.name == 'node3' else 4 }}
            collect: none
            decides: false
            metrics: {p99: {pattern: 'p99 (\d+)', unit: ms, better: lower}}
    """
    project.run(cluster, "--repeat", 3, "--sweep", "build=old,new", *GATE, exit=6)
    comment = (project.folder / "gate.md").read_text()
    assert re.search(r"\| load: p99 \| 10 ms \| 20 ms \| \+100% .* worst: node3 \|", comment)


def test_a_server_that_answers_only_404_is_not_faster(project, need):
    nginx, _ = need("root", "nginx"), need("wrk")
    config = """
        daemon off; master_process off; pid nginx.pid; error_log /dev/null; events {}
        http {
          access_log off;
          client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
          uwsgi_temp_path .; scgi_temp_path .;
          server { listen 127.0.0.1:8080; return {{ status }} "hello"; }
        }
    """
    project.write(config, "nginx.conf.j2")
    cluster = f"""
        hosts: node1
        collect: none
        apps:
          web:
            run: {nginx} -p "$PWD" -e /dev/null -c nginx.conf
            render: {{nginx.conf: nginx.conf.j2}}
            ready: {{port: 8080}}
            collect: none
          load:
            run: wrk -t1 -c2 -d1s --latency http://127.0.0.1:8080/
            after: web
            metrics: wrk
            collect: none
    """
    project.run(cluster, "--repeat", 3, "--sweep", "status=200,404", *GATE, exit=3)
    heading, tests = reports(project)
    assert heading == "failed" and re.search("status=404 .*errors", tests["run", "failure"])


def test_the_window_of_a_failed_test_is_no_speed_up(project):
    tests = """
        import time, pytest

        @pytest.mark.parametrize("iteration", range(3))
        @pytest.mark.parametrize("build", ["old", "new"])
        def test_scan(fleetprof_window, build, iteration):
            assert build == "old"
            time.sleep(0.02)
    """
    project.write(tests, "test_scan.py")
    project.write("{hosts: local, collect: none}")
    argv = [sys.executable, "-m", "pytest", "-q", "--fleetprof-hosts", "cluster.yml"]
    assert "3 failed, 3 passed" in project.bed.run(argv, cwd=project.folder).stdout
    done = project.fleetprof("compare", "--by", "build", "--window", "*scan*", *GATE, exit=6)
    assert reports(project)[0] == "failed" and "is faster" not in done.stdout


def test_no_earlier_result_stands_for_a_job_that_never_got_one(project):
    def leave_a_pass():
        project.write("### Performance gate: passed", "gate.md")
        project.write("<testsuites/>", "gate.xml")

    flags = ["--sweep", "s=60,120", "--repeat", "3", *GATE]
    leave_a_pass()
    project.write("{hosts: node1, tools: {python: /no/python}, apps: {a: 'sleep {{ s }}'}}")
    project.fleetprof("run", "--hosts", "cluster.yml", *flags, exit=2)
    heading, tests = reports(project)
    assert heading == "error" and "node1" in tests["run", "error"]

    leave_a_pass()
    cluster = "{hosts: node1, collect: none, apps: {a: {run: 'sleep {{ s }}', collect: none}}}"
    job = project.start(cluster, *flags)
    wait_for(lambda: project.running("node1", "sleep 60"))
    assert "did not finish" in reports(project)[1]["run", "error"]
    job.send_signal(signal.SIGTERM)
    job.communicate()
    heading, tests = reports(project)
    assert (job.returncode, heading) == (130, "error") and "interrupted" in tests["run", "error"]

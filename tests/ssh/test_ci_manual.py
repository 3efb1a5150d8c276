"""The manual's CI job: its cluster file, and the commands of its steps, as they are written."""

import os
from xml.etree import ElementTree

import yaml

from tests.ssh.test_manual import BIN, blocks

BUILD = """
    #!/bin/sh
    mkdir -p "$1" && printf '#!/bin/sh\\necho rate %s p99 4.0ms\\n' "$(cat rate)" > "$1/bench"
    chmod +x "$1/bench"
"""


def test_the_job_fails_a_slower_commit_and_keeps_a_history(project, need):
    need("git")
    cluster, workflow = blocks("docs/ci.md", "yaml")
    project.write(cluster, "gate.yml")
    project.write(BUILD, "build").chmod(0o755)
    project.write('#!/bin/sh\ncp "$5" comment-on-$3\n', "bin/gh").chmod(0o755)
    folder, jobs = project.folder, yaml.safe_load(workflow)["jobs"]
    env = {
        "PATH": f"{folder}/bin:{BIN}:{os.environ['PATH']}",
        "GITHUB_WORKSPACE": str(folder),
        "GITHUB_STEP_SUMMARY": f"{folder}/step.md",
        "RUNNER_TEMP": f"{folder}/temp",
        "PR": "7",
    }

    def shell(script, exit=0):
        done = project.bed.run(["bash", "-ec", script], cwd=folder, env=env)
        assert done.returncode == exit, done.stderr
        return done.stdout.strip()

    shell("git init -q . && git config user.name n && git config user.email n@example.org")
    for name, rate in (("BASE", 1000), ("HEAD", 800)):
        commit = "git add build gate.yml rate && git commit -qm change && git rev-parse HEAD"
        env[name] = shell(f"echo {rate} > rate && {commit}")
    for step in (step for job in jobs.values() for step in job["steps"]):
        if "run" in step and step["name"] != "Install":
            shell(step["run"], exit=6 if step["name"] == "Gate" else 0)
        if step.get("name") == "Comment":
            assert (folder / "step.md").read_text() == (folder / "comment-on-7").read_text()

    comment = (folder / "comment-on-7").read_text()
    assert comment.startswith("### Performance gate: failed")
    assert "| 1000 req/s | 800 req/s | -20.0% |" in comment and env["BASE"][:8] in comment
    assert ElementTree.parse(folder / "gate.xml").find(".//*[@name='rate']/failure") is not None
    assert env["HEAD"][:7] in (history := (folder / "step.md").read_text()) and "800" in history

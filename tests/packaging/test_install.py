"""Installed outside the checkout, the `fleetprof` command is whole."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]


def run(*argv, cwd=None) -> str:
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def repository(need, tmp_path_factory):
    """The working tree, with what is not committed yet, as a repository of its own."""
    need("git")
    copy = tmp_path_factory.mktemp("repository")
    listed = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=CHECKOUT)
    for name in listed.split("\0"):
        if (CHECKOUT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(CHECKOUT / name, copy / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost"]
    run(*git, "init", "--template=", cwd=copy)
    run(*git, "add", ".", cwd=copy)
    run(*git, "commit", "--no-verify", "--no-gpg-sign", "-m", "All", cwd=copy)
    return copy


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, tmp_path_factory):
    """A new environment. It borrows this one's libraries, so that nothing is downloaded."""
    home = tmp_path_factory.mktemp(request.param)
    venv.create(home, symlinks=True)
    (packages,) = home.glob("lib/python*/site-packages")
    # A folder named in a .pth file is searched, but the editable install in it is not followed.
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    source = f"git+{repository.as_uri()}"
    if request.param == "wheel":  # which `build` makes from the sdist
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", home / "dist", repository)
        (source,) = home.glob("dist/*.whl")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    run(home / "bin/python", "-m", "pip", "install", *offline, source, cwd=home)
    return home


def files(folder: Path) -> set[Path]:
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path for path in found if "__pycache__" not in path.parts}


def test_every_file_is_installed(installed, repository):
    where = "import fleetprof; print(fleetprof.__path__[0], end='')"
    package = Path(run(installed / "bin/python", "-c", where, cwd=installed))
    assert package.is_relative_to(installed)
    assert files(package) >= files(repository / "profiling/fleetprof")
    for folder in ("templates", "hosts"):
        assert files(package / "_shipped" / folder) == files(repository / folder)
    assert list(package.parent.glob("fleetprof-*.dist-info/licenses/LICENSE"))


def test_the_command_has_the_tasks_of_inv(installed, repository):
    listing = ["--list", "--list-format", "json"]
    ours = run(installed / "bin/fleetprof", *listing, cwd=installed)
    theirs = run(installed / "bin/python", "-m", "invoke", *listing, cwd=repository)
    for_users = [task for task in json.loads(theirs)["tasks"] if task["name"] != "bench"]
    assert json.loads(ours)["tasks"] == for_users != []


def test_the_demo_runs_from_an_empty_folder(installed, tmp_path):
    argv = [installed / "bin/fleetprof", "run", "--hosts", "demo", "--json"]
    summary = json.loads(run(*argv, cwd=tmp_path))
    assert summary["status"] == "ok"
    assert len(summary["hosts"]) > 1
    assert "report.html" in os.listdir(tmp_path / "runs/latest")


@pytest.mark.parametrize("task", ["run", "check"])
def test_a_missing_cluster_file_is_not_taken_for_the_demo(installed, tmp_path, task):
    argv = [installed / "bin/fleetprof", task, "--hosts", "cluster.yml"]
    done = subprocess.run(argv, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1
    assert 'there is no file "cluster.yml"' in done.stderr
    assert "--hosts demo" in done.stderr
    assert os.listdir(tmp_path) == []

"""Containers' names, from a stand-in for /proc and the runtimes' files."""

import json
import os

import pytest

from fleetprof.agent.processes.containers import Containers

ID, OTHER = "ab12" * 16, "cd34" * 16


@pytest.fixture
def proc(tmp_path):
    def add(pid, cgroup="0::/", name="app", parent=0, words=(), mounts="", namespace="host"):
        folder = tmp_path / "proc" / str(pid)
        (folder / "ns").mkdir(parents=True)
        (folder / "ns/mnt").symlink_to(namespace)
        (folder / "cgroup").write_text(cgroup + "\n")
        (folder / "stat").write_text(f"{pid} ({name}) S {parent}" + " 0" * 48)
        (folder / "cmdline").write_text("\0".join([name, *words]) + "\0")
        (folder / "mountinfo").write_text(mounts)
        return Containers(str(tmp_path / "proc"))

    return add


@pytest.mark.parametrize(
    "cgroup",
    [
        f"4:memory:/docker/{ID}\n0::/",
        f"0::/system.slice/docker-{ID}.scope",
        f"0::/system.slice/docker-{ID}.scope/init.scope",
        f"1:cpu:/\n4:memory:/libpod_parent/libpod-{ID}",
        f"0::/machine.slice/libpod-{ID}.scope/container",
        f"0::/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-{ID}.scope",
        f"0::/system.slice/db.service/libpod-payload-{ID}",
        f"0::/kubepods.slice/kubepods-pod1_2.slice/cri-containerd-{ID}.scope",
        f"0::/system.slice/containerd.service/kubepods-pod1.slice:cri-containerd:{ID}",
        f"3:cpu:/kubepods/burstable/pod1-2/crio-{ID}",
        f"0::/docker/{OTHER}/docker/{ID}",
    ],
)
def test_without_a_name_it_is_the_short_id(proc, cgroup):
    assert proc(7, cgroup).of(7) == ID[:12]


@pytest.mark.parametrize(
    "cgroup",
    [
        "0::/system.slice/docker.service",
        f"0::/machine.slice/libpod-conmon-{ID}.scope",
        f"0::/system.slice/{ID}.service",  # a health check
        f"0::/docker/{OTHER}",
    ],
)
def test_in_none_or_in_ours(proc, cgroup):
    proc("self", f"0::/docker/{OTHER}")
    containers = proc(7, cgroup)
    assert (containers.of(7), containers.of(8)) == (None, None)


def test_docker_with_a_moved_data_root(proc, tmp_path):
    config = tmp_path / f"big disk/docker/containers/{ID}/config.v2.json"
    config.parent.mkdir(parents=True)
    config.write_text(json.dumps({"Name": "/db", "Config": {"Env": ["KEY=hunter2"]}}))
    proc("self", mounts=f"1 0 8:1 / / rw\n2 1 8:2 /volume {tmp_path}/big\\040disk rw\n")
    mounts = f"9 8 8:2 /volume/docker/containers/{ID}/hostname /etc/hostname rw\n"
    containers = proc(7, f"0::/docker/{ID}", mounts=mounts)
    assert containers.of(7) == "db"
    config.unlink()
    assert containers.of(7) == "db"
    assert "hunter2" not in repr(vars(containers))


@pytest.mark.parametrize(
    ("listing", "wanted"),
    [
        (json.dumps([{"id": OTHER, "names": ["web"]}, {"id": ID, "names": ["new"]}]), "new"),
        (json.dumps([{"id": ID, "names": ["\x1b[2J"]}]), "first"),
        (json.dumps([{"id": ID, "names": []}]), "first"),
        ('{"id": 3}', "first"),
        ("[" * 5000, "first"),
        (None, "first"),
    ],
    ids=range(6),
)
def test_rootless_podman_without_a_cgroup(proc, tmp_path, listing, wanted):
    if listing:
        (tmp_path / "containers.json").write_text(listing)
    else:
        os.mkfifo(tmp_path / "containers.json")
    proc("self")
    proc(5, name="conmon", words=["-c", ID, "-b", f"{tmp_path}/{ID}/userdata", "-n", "first"])
    proc(6, parent=5)
    mounts = f"9 8 0:5 /overlay-containers/{ID}/userdata/.containerenv /run/.containerenv rw\n"
    containers = proc(7, parent=6, mounts=mounts, namespace="inner")
    assert (containers.of(7), containers.of(5)) == (wanted, None)

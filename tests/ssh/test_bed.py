"""The other tests' claims are only as good as the bed."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

from tests import warm
from tests.bed import CONTROLLER, PASSWORD, wait_for
from tests.bed.machine import CHECKOUT
from tests.bed.processes import descendants, living


def ssh(bed, host, command, **options):
    return bed.run(["ssh", "-oBatchMode=yes", "-oConnectTimeout=3", host, command], **options)


def test_hosts_are_apart_and_reach_each_other(bed, need):
    need("root")
    assert ssh(bed, "node1", "touch /tmp/a /var/tmp/a ~/a; ssh node2 hostname").stdout == "node2\n"
    for path in ("/tmp/a", "/var/tmp/a", "/home/root/a"):
        assert bed.path("node1", path).exists()
        assert not bed.path("node2", path).exists()
    assert "default" not in bed.on(CONTROLLER, "ip route").stdout


def test_shared_memory_is_one_hosts_and_one_tests(bed, need):
    # Hosts repeat each other's pids, after which faketime and others name their semaphores.
    need("root")
    path = f"/dev/shm/{bed.folder.name}"
    bed.on("node1", ["touch", path])
    assert bed.path("node1", path).exists()
    assert not bed.path("node2", path).exists()
    assert not Path(path).exists()
    bed.reset()
    assert not bed.path("node1", path).exists()


def test_logins_are_not_recorded_as_the_machines(bed, need):
    need("root")
    assert ssh(bed, "stranger@node1", "true").returncode == 255
    for path in filter(os.path.exists, ("/var/log/btmp", "/var/log/wtmp", "/var/log/lastlog")):
        assert not bed.path("node1", path).samefile(path)


def test_one_folder_is_shared(bed):
    bed.on("node1", f"echo hello >{bed.shared}/note")
    assert bed.on("node2", f"cat {bed.shared}/note").stdout == "hello\n"
    assert (bed.folder / "note").read_text() == "hello\n"


def test_hosts_can_run_the_oldest_python(bed, python36):
    assert ssh(bed, "node1", f"{shlex.quote(python36)} -V").stdout.startswith("Python 3.6.")


def test_the_controller_keeps_its_pid_and_folder(bed, tmp_path):
    process = bed.start(["sh", "-c", "echo $$; pwd -P"], cwd=tmp_path)
    assert process.communicate()[0].split() == [str(process.pid), str(tmp_path)]


def test_a_thread_can_be_the_controller(bed):
    before = os.readlink("/proc/thread-self/ns/net"), os.getcwd()
    with bed.inside():
        assert subprocess.run(["ssh", "node3", "exit 7"]).returncode == 7
    assert (os.readlink("/proc/thread-self/ns/net"), os.getcwd()) == before


def test_a_daemon_is_seen_until_it_is_killed(bed):
    ssh(bed, "node2", "setsid sleep 600 >/dev/null 2>&1 &")
    (daemon,) = wait_for(lambda: [p for p in bed.processes("node2") if p.name == "sleep"])
    assert list(bed.leftovers(0)) == ["node2"]
    bed.kill("node2", daemon.pid)
    wait_for(lambda: not bed.path("node2", f"/proc/{daemon.pid}").exists())


def test_dropping_ends_a_delayed_connection(bed):
    bed.delay("node1", 0.05)
    client = bed.start(["ssh", "node1", "echo $SSH_CLIENT; cat"], stdin=subprocess.PIPE)
    assert client.stdout.readline().split()[0] == bed.address("node1")  # from the proxy
    bed.drop("node1")
    assert client.wait() == 255


def test_a_cut_host_is_back_once_mended(bed):
    bed.cut("node1")
    assert bed.run(["ssh", "-oConnectTimeout=1", "node1", "true"]).returncode == 255
    bed.mend("node1")
    assert ssh(bed, "node1", "true").returncode == 0


def test_a_reboot_keeps_only_the_disk(bed):
    bed.reboot("node3")
    look = "cat /proc/sys/kernel/random/boot_id; ls /tmp/a /var/tmp/a"
    old_boot = ssh(bed, "node3", f"touch /tmp/a /var/tmp/a; {look}").stdout.split()[0]
    bed.reboot("node3")
    new_boot, *files = ssh(bed, "node3", look).stdout.split()
    assert new_boot != old_boot
    assert files == ["/var/tmp/a"]


def test_the_warm_command_is_forked_and_not_started_anew(bed):
    argv = [*warm.command()[:-1], "/bin/false", "--version"]
    assert bed.run(argv).stdout.startswith("fleetprof ")
    assert bed.run(argv, env={"TZ": "Asia/Tokyo"}).returncode == 1


def test_disks_can_be_full_or_noexec(bed):
    bed.disk("node1", "/var/tmp/full", size="1m", full=True)
    bed.disk("node1", "/var/tmp/noexec", noexec=True)
    said = bed.on("node1", "cd /var/tmp; cp /bin/true full; cp /bin/true noexec; noexec/true; :")
    assert "No space left" in said.stderr
    assert "Permission denied" in said.stderr


def test_users_have_their_sudo_rules(bed):
    free, asked, plain = (bed.user(sudo=rule) for rule in ("nopasswd", "password", None))
    assert ssh(bed, f"{free}@node1", "sudo -n id -u").stdout == "0\n"
    assert ssh(bed, f"{plain}@node1", "sudo -n id -u").stdout == ""
    assert "password is required" in ssh(bed, f"{asked}@node1", "sudo -n id -u").stderr
    assert ssh(bed, f"{asked}@node1", "sudo -S id -u", input=f"{PASSWORD}\n").stdout == "0\n"


def test_a_bed_ends_with_its_maker(need):
    need("root", "sshd")
    script = "from tests.bed import Bed\nwith Bed(1) as b: print(b.folder, flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], cwd=CHECKOUT, **pipes) as maker:
        folder = Path(maker.stdout.readline().strip())
        pids = {each.pid for each in descendants(maker.pid)}
        maker.kill()
    assert pids
    wait_for(lambda: not folder.exists() and not pids & {each.pid for each in living()})

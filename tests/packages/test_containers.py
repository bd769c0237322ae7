"""The image, and the .deb under systemd. These need root, podman, runc, mmdebstrap and lintian."""

import functools
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packages import DEB, IMAGE, ROOT, VERSION, run
from servers import eventually

SETTINGS = "/etc/herdless/herdless.conf"
# podman's own limits may be more than this process can grant.
START = ["run", "--detach", "--pull=never", "--network=none", "--ulimit=nofile=4096", "--ulimit=nproc=4096"]


@pytest.fixture
def podman(tmp_path_factory):
    home = tmp_path_factory.mktemp("podman")
    # runc works with either version of cgroups.
    flags = [f"--root={home}/images", f"--runroot={home}/run", "--storage-driver=vfs", "--runtime=runc"]
    podman = functools.partial(run, "podman", *flags)
    yield podman
    podman("rm", "--all", "--force", "--time=0")


def first_process(podman, container):
    return podman("inspect", "--format={{.State.Pid}}", container).strip()


def assert_ends_herds_in(podman, container, password=None):
    script = f"""import sys; sys.path += ["{ROOT}/tests/packages", "{ROOT}/clients/python/tests"]
import packages; packages.assert_ends_herds(6379, password={password!r})"""
    run("nsenter", "--net", "--target", first_process(podman, container), sys.executable, "-c", script)


def test_the_image_runs_without_root_reports_its_health_and_keeps_its_keys(podman):
    def is_healthy(container):
        try:
            return podman("healthcheck", "run", container) == ""
        except subprocess.CalledProcessError:
            return False

    def start():
        container = podman(
            *START, "--volume=cache:/data", f"localhost/herdless:{VERSION}", "--requirepass=pw"
        ).strip()
        eventually(lambda: is_healthy(container))
        return container

    podman("load", "--input", IMAGE)
    first = start()
    assert Path("/proc", first_process(podman, first)).stat().st_uid == 999
    assert_ends_herds_in(podman, first, "pw")
    podman("kill", "--signal=STOP", first)
    assert not is_healthy(first)
    podman("kill", "--signal=CONT", first)
    podman("stop", first)
    assert podman("inspect", "--format={{.State.ExitCode}}", first) == "0\n"
    second = start()
    eventually(lambda: "keys=2" in podman("logs", second, stderr=subprocess.STDOUT))


def test_lintian_accepts_the_deb():
    # It takes a static program that is position-independent for a library.
    assert run("lintian", "--allow-root", "--suppress-tags=shared-library-lacks-prerequisites", DEB) == ""


def make_next_release(path):
    run("dpkg-deb", "--raw-extract", DEB, "next")
    control = Path("next/DEBIAN/control")
    control.write_text(control.read_text().replace(f"Version: {VERSION}", f"Version: {VERSION}+next"))
    run("dpkg-deb", "-Znone", "--build", "next", path)


def test_the_debs_service_ends_a_herd_and_stays_warm_until_it_is_purged(podman):
    run("mmdebstrap", "--quiet", "--variant=apt", "--include=redis-server,systemd-sysv", "bookworm", "debian")
    shutil.copy(DEB, "debian/this.deb")
    make_next_release("debian/next.deb")
    # For the mounts of the unit's sandbox, and to see which program a process runs.
    rights = "--cap-add=SYS_ADMIN,SYS_PTRACE"
    host = podman(
        *START, rights, "--systemd=always", "--rootfs", Path("debian").resolve(), "/sbin/init"
    ).strip()

    def shell(line):
        return podman("exec", host, "sh", "-ec", line, stderr=subprocess.STDOUT).strip()

    def process():
        """The one that serves, which must be the one that systemd watches."""
        main = shell("systemctl show --value --property MainPID herdless")
        assert f"process_id:{main}" in shell("redis-cli INFO server").split()
        assert shell("redis-cli GET page:2") == "value"
        return main

    eventually(lambda: shell("systemctl is-system-running || true") in ("running", "degraded"))
    shell("systemctl disable --now redis-server; systemd-run redis-server")
    eventually(lambda: shell("redis-cli PING || true") == "PONG")
    assert "another server may have its port" in shell("apt-get install --yes /this.deb")
    shell("dpkg --install /this.deb")
    assert shell("systemctl is-enabled herdless || true") == "disabled"
    shell("redis-cli SHUTDOWN NOSAVE; apt-get purge --yes herdless; apt-get install --yes /this.deb")
    assert shell("systemctl is-enabled herdless") == "enabled"
    assert_ends_herds_in(podman, host)
    first = process()
    assert shell(f"stat --format %U /proc/{first}") == "herdless"
    assert shell("redis-cli CONFIG SET maxmemory 100mb; redis-cli CONFIG REWRITE").split() == ["OK", "OK"]

    shell("apt-get install --yes /next.deb")
    second = process()
    assert second != first
    assert shell(f"readlink /proc/{second}/exe") == "/usr/bin/herdless"
    # So the keys came by a take-over.
    assert shell("ls /var/lib/herdless") == ""

    shell(f"cp {SETTINGS} /good; echo nonsense >>{SETTINGS}")
    assert "The old herdless goes on serving" in shell("dpkg --install /next.deb")
    assert process() == second

    shell(f"cat /good >{SETTINGS}; echo timeout 77 >>{SETTINGS}; systemctl reload herdless")
    assert process() != second
    assert shell("redis-cli CONFIG GET timeout").split() == ["timeout", "77"]

    for line in [
        "systemctl restart herdless",
        "apt-get remove --yes herdless; apt-get install --yes /next.deb",
    ]:
        before = process()
        shell(line)
        assert process() != before

    shell("apt-get purge --yes herdless")
    assert "herdless" not in shell(
        "find /etc/systemd /etc/h* /usr/bin /var/lib -maxdepth 3; cat /proc/[0-9]*/comm"
    )

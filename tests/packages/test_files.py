"""The packages that a user can install without root."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import redis
from packages import ARCH, DEB, DIST, ROOT, TARBALL, VERSION, WHEEL, assert_ends_herds, run, serving
from servers import free_port


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    run("tar", "--extract", "--strip-components=1", "--file", TARBALL, "--directory", directory)
    return directory


def install_with_pip(package):
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(sys.executable, "-m", "pip", "--python", "venv/bin/python", "install", "--quiet", package)


def test_the_tarballs_program_needs_no_library_and_ends_a_herd(prefix):
    program = prefix / "bin/herdless"
    assert "INTERP" not in run("readelf", "--program-headers", program)
    assert run(program, "--version") == f"herdless {VERSION}\n"
    metrics_port = free_port()
    with serving(program, "--metrics-port", str(metrics_port)) as port:
        run("curl", "--fail", "--silent", "--show-error", f"http://127.0.0.1:{metrics_port}/health")
        assert_ends_herds(port)
        assert "page:*" in run(program, "advise", "-h", "localhost", "-p", port)
        # A script's error is an exception of C++.
        with redis.Redis(port=port) as client:
            assert client.eval("return pcall(error) or 7", 0) == 7


def test_the_notices_have_the_licences_of_the_c_libraries(prefix):
    notices = (prefix / "share/doc/herdless/NOTICES").read_text()
    for holder in ["Jason Evans", "Roblox", "Meta Platforms"]:
        assert holder in notices


def test_the_manual_page_has_the_settings_and_the_tools(prefix):
    page = run("man", "--warnings", "--local-file", prefix / "share/man/man1/herdless.1")
    for text in ["--auto-protect", "HERDLESS WATCH", "--monitor"]:
        assert text in page


def test_bash_completes_settings_and_tools(prefix):
    def complete(*words):
        script = """source "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
            _herdless herdless "${@: -1}" "${@: -2:1}"; echo "${COMPREPLY[@]}" """
        completions = prefix / "share/bash-completion/completions/herdless"
        return run("bash", "-c", script, completions, "herdless", *words).split()

    assert complete("--auto-p") == ["--auto-protect"]
    assert complete("wat") == ["watch"]
    assert complete("watch", "--mon") == ["--monitor"]


def test_each_line_of_the_debs_configuration_works_and_its_program_ends_a_herd():
    run("dpkg-deb", "--extract", DEB, "root")
    program, file = "root/usr/bin/herdless", Path("root/etc/herdless/herdless.conf")
    with serving(program, file) as port:
        assert_ends_herds(port)
    # An example is a comment of a few words.
    lines = [line.removeprefix("# ") for line in file.read_text().splitlines() if len(line.split()) <= 4]
    assert "maxmemory 4gb" in lines
    file.write_text("\n".join(lines))
    assert "are valid" in run(program, "--check", file)


def test_systemd_accepts_the_debs_unit():
    run("dpkg-deb", "--extract", DEB, "root")
    unit = Path("root/lib/systemd/system/herdless.service")
    unit.write_text(unit.read_text().replace("/usr/bin/", f"{os.getcwd()}/root/usr/bin/"))
    # It exits with 0 after most warnings.
    assert run("systemd-analyze", "verify", unit, stderr=subprocess.STDOUT) == ""


def test_pip_installs_a_program_that_ends_a_herd():
    install_with_pip(WHEEL)
    with serving("venv/bin/herdless") as port:
        assert_ends_herds(port)


def test_uvx_runs_the_wheel():
    uvx = Path(sys.executable).with_name("uvx")
    with serving(uvx, "--cache-dir", "cache", "--python", sys.executable, WHEEL) as port:
        assert_ends_herds(port)


def assert_example_loads_once(prefix, *command):
    with serving(prefix / "bin/herdless") as port:
        before, herd, _ = run(*command, f"redis://127.0.0.1:{port}").partition("20 callers got")
    assert herd
    assert before.count("origin:") == 1


def test_the_python_library_ends_a_herd(prefix):
    install_with_pip(DIST / f"herdless-{VERSION}-py3-none-any.whl")
    assert_example_loads_once(
        prefix, "venv/bin/python", shutil.copy(ROOT / "clients/python/examples/products.py", ".")
    )


def test_the_node_library_ends_a_herd(prefix):
    Path("package.json").write_text('{"type": "module"}')
    library = DIST / f"herdless-{VERSION}.tgz"
    run("npm", "install", "--ignore-scripts", "--no-audit", "--prefer-offline", library, "ioredis@6", "tsx@4")
    example = shutil.copy(ROOT / "clients/node/examples/products.ts", ".")
    assert_example_loads_once(prefix, "node", "--import", "tsx", example)


@pytest.mark.parametrize(
    "tarball", sorted(set(DIST.glob(f"*-{VERSION}-*-linux.tar.gz")) - {TARBALL}), ids=str
)
def test_another_processors_program_ends_a_herd_under_emulation(tarball):
    run("tar", "--extract", "--strip-components=1", "--file", tarball)
    other = "aarch64" if ARCH == "x86_64" else "x86_64"
    with serving(f"qemu-{other}-static", "bin/herdless") as port:
        assert_ends_herds(port)

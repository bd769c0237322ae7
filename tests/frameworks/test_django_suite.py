"""Django's own tests of its Redis backend, run against ours. They come with its source distribution."""

import os
import re
import subprocess
import sys
import tarfile
from pathlib import Path

import django
import pytest

SOURCES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "herdless-peers/django"
BACKEND = "herdless.django.HerdlessCache"


def source_archive():
    archive = SOURCES / f"django-{django.__version__}.tar.gz"
    if not archive.exists():
        download = ["download", "--quiet", "--no-deps", "--no-binary", "django", "--dest", SOURCES]
        subprocess.run([sys.executable, "-m", "pip", *download, f"django=={django.__version__}"], check=True)
    return archive


@pytest.mark.timeout(300)
def test_djangos_cache_tests_pass(server, tmp_path):
    with tarfile.open(source_archive()) as archive:
        wanted = re.compile(r"[^/]+/tests/(cache/.*|(runtests|test_sqlite|urls)\.py)")
        archive.extractall(tmp_path, [file for file in archive if wanted.fullmatch(file.name)], filter="data")
    [tests] = tmp_path.glob("*/tests")
    suite = tests / "cache/tests.py"
    suite.write_text(
        suite.read_text().replace('"django.core.cache.backends.redis.RedisCache"', repr(BACKEND))
    )
    caches = {"default": {"BACKEND": BACKEND, "LOCATION": server.url}}
    (tests / "ours.py").write_text(f"from test_sqlite import *\nCACHES = {caches!r}\n")

    command = [
        sys.executable,
        "runtests.py",
        "--settings=ours",
        "--parallel=1",
        "cache.tests.RedisCacheTests",
    ]
    env = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2] / "clients/python/src")}
    result = subprocess.run(command, cwd=tests, env=env, capture_output=True, text=True)
    print(result.stderr)
    assert result.returncode == 0
    ran, skipped = (int(re.findall(count, result.stderr)[0]) for count in (r"Ran (\d+)", r"skipped=(\d+)"))
    assert ran - skipped > 50

"""The tests of Go's and Java's usual clients, each against one server and against a cluster."""

import os
import subprocess
from pathlib import Path

import pytest
from servers import Servers

SUITES = {"go": ["target/frameworks.test"], "java": ["mvn", "--batch-mode", "surefire:test"]}


@pytest.mark.parametrize("language", SUITES)
def test_the_stock_clients_of(server, language):
    with Servers(cluster=True) as cluster:
        ports = {"ALONE_PORT": str(server.port), "CLUSTER_PORT": str(cluster.port)}
        subprocess.run(
            SUITES[language], cwd=Path(__file__).parent / language, env=os.environ | ports, check=True
        )
        assert all(cluster.everywhere("DBSIZE"))

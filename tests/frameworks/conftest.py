import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import pytest
from servers import Servers


@pytest.fixture
def server():
    with Servers() as servers:
        yield servers


@pytest.fixture
def processes():
    """Django's settings are global, so each use of it gets a process of its own."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        yield pool

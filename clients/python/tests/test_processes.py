"""Several processes, which count their loads in the server."""

import asyncio
import multiprocessing
import os
import time
from concurrent.futures import ThreadPoolExecutor

import redis.asyncio
from servers import PATIENCE, eventually

from herdless import AsyncCache, Cache

fork = multiprocessing.get_context("fork")


def run_in_processes(*workers):
    results, barrier = fork.Queue(), fork.Barrier(len(workers))

    def run(worker):
        barrier.wait(PATIENCE)
        results.put(worker())

    processes = [fork.Process(target=run, args=[worker], daemon=True) for worker in workers]
    for process in processes:
        process.start()
    return [results.get(timeout=PATIENCE) for _ in processes]


def test_threads_and_tasks_in_four_processes_load_each_key_once(servers, other):
    keys, client = [f"k{n}" for n in range(12)], servers.client()
    # Used before the fork, as under gunicorn's --preload.
    cache = Cache(client)
    cache.get_or_load("warm", lambda: 1, 600)

    def load(keys):
        for key in keys:
            client.hincrby("loads", key)
        time.sleep(0.2)
        return dict.fromkeys(keys, os.getpid())

    def threads():
        with ThreadPoolExecutor(10) as pool:
            return list(pool.map(lambda _: cache.get_or_load_many(keys, load, 600), range(10)))

    async def tasks():
        async with servers.client(redis.asyncio) as own, AsyncCache(own) as cache:
            calls = [
                cache.get_or_load_many(keys[::-1], lambda k: asyncio.to_thread(load, k), 600)
                for _ in range(10)
            ]
            return await asyncio.gather(*calls)

    results = run_in_processes(threads, threads, lambda: asyncio.run(tasks()), lambda: asyncio.run(tasks()))
    assert [page for pages in results for page in pages] == [results[0][0]] * 40
    assert other.client.hgetall("loads") == dict.fromkeys(keys, "1")


def test_a_killed_loader_has_one_successor(servers, other):
    client = servers.client()

    def read(seconds):
        def load():
            count = client.incr("loads")
            time.sleep(seconds)
            return count

        return Cache(client).get_or_load("k", load, 600, lease=1)

    holder = fork.Process(target=read, args=[PATIENCE], daemon=True)
    holder.start()
    eventually(lambda: other.call("GET", "loads") == "1")
    holder.kill()
    assert run_in_processes(*[lambda: read(0.1)] * 3) == [2, 2, 2]

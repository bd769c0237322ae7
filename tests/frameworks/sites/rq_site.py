import os
import time

import redis
from rq import Queue, SimpleWorker
from worker import URL, load, serve_in_processes

queue = Queue(connection=redis.Redis.from_url(URL))


def report(kind, id):
    """Orders a report unless someone has, and polls for it."""
    job = queue.fetch_job(f"report-{id}") or queue.enqueue("textwrap.dedent", load(), job_id=f"report-{id}")
    while not job.is_finished:
        time.sleep(0.01)
    return job.return_value()


if os.fork() == 0:
    SimpleWorker([queue], connection=queue.connection).work(logging_level="ERROR")
else:
    serve_in_processes(report)

import threading
import time
from datetime import timedelta

import redis
from rq import Queue, Retry, Worker, get_current_job
from rq.job import JobStatus
from rq.results import Result
from rq.scheduler import RQScheduler
from servers import eventually


def add(first, second):
    return first + second


def fail_at_first(failures):
    attempt = get_current_job().connection.incr(f"attempts:{failures}")
    if attempt <= failures:
        raise RuntimeError(f"attempt {attempt}")
    return attempt


class PromptWorker(Worker):
    def unsubscribe(self):
        """RQ wakes its listening thread and only then tells it to stop, which can cost a minute's wait."""
        self.pubsub_thread.stop(timeout=0)
        super().unsubscribe()


def work_off(queue):
    PromptWorker([queue], connection=queue.connection).work(burst=True)


def test_a_result_reaches_a_caller_who_waits_for_it(server):
    queue, results = Queue(connection=redis.Redis.from_url(server.url)), []
    job = queue.enqueue(add, 2, 3)
    caller = threading.Thread(target=lambda: results.append(job.latest_result(timeout=60)))
    caller.start()
    eventually(lambda: queue.connection.info("clients")["blocked_clients"] == 1)
    work_off(queue)
    caller.join()
    assert results[0].return_value == job.return_value(refresh=True) == 5


def test_a_job_is_retried_until_it_works_or_its_retries_are_used_up(server):
    queue = Queue(connection=redis.Redis.from_url(server.url))
    recovers, hopeless = (queue.enqueue(fail_at_first, failures, retry=Retry(max=2)) for failures in (2, 9))
    work_off(queue)
    assert (recovers.get_status(), recovers.return_value()) == (JobStatus.FINISHED, 3)
    assert queue.failed_job_registry.get_job_ids() == [hopeless.id]
    assert hopeless.latest_result().type == Result.Type.FAILED
    assert "attempt 3" in hopeless.latest_result().exc_string


def test_a_delayed_job_runs_when_it_is_due(server):
    queue = Queue(connection=redis.Redis.from_url(server.url))
    started = time.time()
    soon, later = (queue.enqueue_in(timedelta(seconds=delay), add, delay, 1) for delay in (1, 3600))
    scheduler = RQScheduler([queue], connection=queue.connection)
    assert scheduler.acquire_locks() == {queue.name}
    eventually(lambda: scheduler.enqueue_scheduled_jobs() or queue.count)
    assert int(time.time()) > int(started)
    work_off(queue)
    assert (soon.return_value(), later.get_status()) == (2, JobStatus.SCHEDULED)

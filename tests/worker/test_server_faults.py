"""Server outages and message faults. Each job must finish with the results of a fault-free job."""

import signal
import subprocess

import pytest
from sqlalchemy import text

from deploy.servers import PgBouncer, Postgres, find_executable
from rasidnet.cluster.queue_names import build_broker_key
from rasidnet.store import jobs, migrate
from tests.processes import wait_for_first_job, wait_until


@pytest.mark.parametrize("fault", ["killed", "frozen", "flushed"])
def test_job_completes_after_redis_failure(cluster, redis, fault):
    job, worker = cluster.submit_job(), cluster.start_worker()
    cluster.wait_until_running(job)
    if fault == "killed":
        redis.stop(signal.SIGKILL)
        wait_until(lambda: "workers report" in (cluster.client.status(job).advice or ""))
        redis.start()
    elif fault == "frozen":
        redis.process.send_signal(signal.SIGSTOP)
        worker.wait_for_log("cannot be used")
        redis.process.send_signal(signal.SIGCONT)
    else:
        with redis.client() as client:
            wait_until(lambda: client.flushall() and cluster.client.status(job).done >= 20)
    cluster.assert_job_completes(job)
    assert redis.password not in worker.log
    assert "Traceback" not in worker.log


@pytest.mark.parametrize("fault", ["down", "frozen"])
def test_job_completes_after_redis_failure_during_submit(cluster, redis, cli, fault):
    redis.stop() if fault == "down" else redis.process.send_signal(signal.SIGSTOP)
    submitted = cli("submit", "parity-4", "--method", "paced", *cluster.urls)
    assert "The job is stored" in submitted.err
    worker = cluster.start_worker()
    worker.wait_for_log("cannot be used")
    redis.start() if fault == "down" else redis.process.send_signal(signal.SIGCONT)
    cluster.assert_job_completes(submitted.out.strip())


def test_job_completes_after_postgresql_restart(make_cluster, own_server, redis):
    postgres = own_server(Postgres)
    cluster = make_cluster(postgres.url(), redis.url)
    job, worker = cluster.submit_job(), cluster.start_worker()
    cluster.wait_until_running(job)
    waiter = cluster.spawn("wait", job, *cluster.urls)
    wait_until(lambda: waiter.process.net_connections())
    postgres.stop(signal.SIGQUIT)  # as in a crash
    worker.wait_for_log("cannot be reached")
    postgres.start()
    cluster.assert_job_completes(job)
    assert postgres.password not in worker.log + waiter.log


def test_queue_length_is_bounded_with_duplicated_messages(cluster, redis, install, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "from rasidnet.cluster.broker import Broker\n"
        "once = Broker.publish_job\n"
        "Broker.publish_job = lambda self, queue, job, count=1: once(self, queue, job, 2 * count)\n"
    )
    install(tmp_path / "site")
    job = cluster.submit_job(seeds=150)
    cluster.start_worker(slots=2)
    queue = build_broker_key(jobs.get_job(cluster.db, job).queue, migrate.get_instance_id(cluster.db))
    lengths = []
    with redis.client() as client:
        wait_until(lambda: lengths.append(client.llen(queue)) or cluster.client.status(job).finished)
    cluster.assert_job_completes(job)
    assert 2 <= max(lengths) <= 14  # 30 batches would leave 30 messages behind


def test_job_completes_if_submitter_is_killed_before_publish(cluster):
    crash_script = (
        "import os, rasidnet.cluster.broker as b\nb.Broker.publish_job = lambda *_: os.kill(os.getpid(), 9)"
    )
    submitter = cluster.spawn("submit", "parity-4", "--method", "paced", *cluster.urls, before=crash_script)
    assert submitter.wait() == -signal.SIGKILL
    cluster.start_worker()
    cluster.assert_job_completes(wait_for_first_job(cluster.client))


def test_worker_waits_for_database_and_works_through_pgbouncer_restart(
    make_cluster, own_server, postgres, redis
):
    pooler = own_server(PgBouncer, lambda directory: postgres)
    cluster = make_cluster(pooler.convert_url(postgres.new_database()), redis.url)
    pooler.stop()
    worker = cluster.start_worker(slots=2)
    worker.wait_for_log("Trying again")
    pooler.start()
    job = cluster.submit_job()
    cluster.wait_until_running(job)
    pooler.stop(signal.SIGKILL)
    pooler.start()
    cluster.assert_job_completes(job)


def test_documented_restore_continues_job_on_running_worker(cluster, make_cluster, postgres, redis, tmp_path):
    job, copy = cluster.submit_job(seeds=5), make_cluster(postgres.new_database(), redis.url)
    worker = copy.start_worker()  # creates a schema in the empty database
    wait_until(copy.client.workers)
    dump = ["--format=custom", "--file=jobs.dump", cluster.urls[1]]
    restore = [
        "--clean",
        "--if-exists",
        "--single-transaction",
        "--no-owner",
        "--dbname",
        copy.urls[1],
        "jobs.dump",
    ]
    subprocess.run([find_executable("pg_dump"), *dump], check=True)
    wait_until(lambda: subprocess.run([find_executable("pg_restore"), *restore]).returncode == 0)
    copy.assert_job_completes(job)
    assert "restored or replaced" in worker.log
    original_key = build_broker_key(jobs.get_job(cluster.db, job).queue, migrate.get_instance_id(cluster.db))
    with redis.client() as client:
        assert client.llen(original_key) == 1


def test_idle_slots_close_their_connections(cluster):
    cluster.start_worker(slots=4)
    cluster.assert_job_completes(cluster.submit_job(seeds=12))
    query = text("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()")

    def count_connections():
        with cluster.db.begin_read() as connection:
            return connection.scalar(query)

    wait_until(lambda: count_connections() == 2)  # this test's and the worker's main process's

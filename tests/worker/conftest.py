import pytest
from sqlalchemy import select

from rasidnet import Client
from rasidnet.store import schema
from tests.processes import TIMEOUT_SECONDS, compute_expected_fingerprints, list_fingerprints, wait_until


class Cluster:
    def __init__(self, db_url, broker_url, spawn):
        self.urls = ("--db", db_url, "--broker", broker_url)
        self.client, self.spawn = Client(db_url, broker_url), spawn
        self.db = self.client._db

    def start_worker(self, *options, slots=1, lease=3, **spawn_options):
        return self.spawn(
            "worker", *self.urls, "--concurrency", slots, "--lease", lease, *options, **spawn_options
        )

    def submit_job(self, seeds=40, seconds=0.1, **settings):
        return self.client.submit(
            "parity-4", method="paced", seeds=seeds, settings={"seconds": seconds, **settings}
        )

    def wait_until_running(self, job):
        wait_until(lambda: (status := self.client.status(job)).done and status.running)

    def list_lease_pids(self):
        """The pids of the processes that hold leases."""
        with self.db.begin_read() as connection:
            return connection.scalars(select(schema.leases.c.pid)).all()

    def assert_job_completes(self, job):
        """Assert that each run has exactly one result, equal to that of in-process training."""
        status = self.client.wait(job, timeout=TIMEOUT_SECONDS)
        assert list_fingerprints(self.client, job) == compute_expected_fingerprints(status.runs)


@pytest.fixture
def make_cluster(paced, spawn):
    clusters = []

    def create_cluster(db_url, broker_url):
        clusters.append(Cluster(db_url, broker_url, spawn))
        return clusters[-1]

    yield create_cluster
    for created_cluster in clusters:
        created_cluster.client.close()


@pytest.fixture
def cluster(make_cluster, postgres, redis):
    return make_cluster(postgres.new_database(), redis.url)

"""Names the queue of a stored job, and publishes its messages."""

import contextlib
import logging
from collections.abc import Iterator

from rasidnet.cluster.queue_names import build_queue_name
from rasidnet.errors import RasidnetError, Unavailable
from rasidnet.store import migrate
from rasidnet.store.database import Database
from rasidnet.store.records import Job

log = logging.getLogger(__name__)


def get_job_queue_name(db: Database, job: Job) -> str:
    """Return the queue of the workers that can train `job`."""
    return build_queue_name(migrate.get_database_id(db), job.engine_version, job.plugins)


@contextlib.contextmanager
def publish_on_exit(db: Database, broker_url: str) -> Iterator[None]:
    """Publish messages for the jobs that the block stores. A broker outage only logs a warning.

    Raises:
        InputError: If `broker_url` or its login is wrong, before the block runs.
    """
    from rasidnet.cluster.broker import Broker
    from rasidnet.cluster.queue_balancer import rebalance_queues

    with contextlib.closing(Broker(broker_url)) as broker:
        outage: Exception | None = None
        try:
            broker.ping()
        except Unavailable as error:
            outage = error
        yield
        try:
            if outage is None:
                instance_id = migrate.get_instance_id(db)
                broker.register_presence("submitter", instance_id, db.address.host_qualified_name)
                rebalance_queues(db, broker, instance_id)
        except RasidnetError as error:
            outage = error
        if outage:
            log.warning("%s The job is stored, and workers will find it without a message.", outage)

import contextlib

from rasidnet.cluster.broker import Broker
from rasidnet.cluster.queue_balancer import rebalance_queues
from rasidnet.cluster.queue_names import build_broker_key
from rasidnet.store import leases, workers
from rasidnet.store.database import Database
from rasidnet.store.records import Worker
from tests.store.factories import add_job, make_lease_owner


def test_job_at_its_slot_quota_has_no_message_ahead_of_other_job(redis):
    with contextlib.closing(Database("jobs.db")) as db, contextlib.closing(Broker(redis.url)) as broker:
        first, second = (add_job(db, 10, queue="q") for _ in range(2))
        worker = Worker(id="w", host="h", pid=1, release="0", engine_version=1, slots=2, queues=["q"])
        workers.update_heartbeat(db, worker)
        leases.claim_batch(db, first.id, make_lease_owner(queues=("q",)))
        broker.publish_job(key := build_broker_key("q", first.id), first.id, 2)
        rebalance_queues(db, broker, first.id)
        assert {job: len(messages) for job, messages in broker.list_pending_messages(key).items()} == {
            second.id: 1
        }

"""Keeps each job's message count equal to its share of the slots, according to the database."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping

from rasidnet.cluster.broker import Broker
from rasidnet.cluster.queue_names import build_broker_key
from rasidnet.store import workers
from rasidnet.store.database import Database
from rasidnet.store.records import QueueDemand


def allocate_slots(demand_by_job: Mapping[str, int], slots: int) -> dict[str, int]:
    """Divide `slots` among jobs by max-min fairness. Every job with demand gets at least one."""
    slots_by_job = {}
    for index, (job_id, demand) in enumerate(sorted(demand_by_job.items(), key=lambda item: item[1])):
        slots_by_job[job_id] = min(demand, max(1, math.ceil(slots / (len(demand_by_job) - index))))
        slots -= slots_by_job[job_id]
    return slots_by_job


def _rebalance_queue(broker: Broker, queue: str, demands: list[QueueDemand], slots: int) -> int:
    slots_by_job = allocate_slots(
        {demand.job_id: demand.queued_run_count + demand.lease_count for demand in demands}, slots
    )
    pending_messages, published_count = broker.list_pending_messages(queue), 0
    # A surplus message may follow a batch that ended after the database was read. It is kept if it delays no
    # other job.
    allowed_surplus = int(len(demands) == 1)
    for demand in demands:
        target_count = max(0, slots_by_job[demand.job_id] - demand.lease_count)
        messages = pending_messages.pop(demand.job_id, [])
        if len(messages) < target_count:
            broker.publish_job(queue, demand.job_id, target_count - len(messages))
            published_count += target_count - len(messages)
        elif (surplus := len(messages) - target_count - allowed_surplus) > 0:
            broker.remove_messages(queue, messages[:surplus])
    return published_count


def rebalance_queues(db: Database, broker: Broker, instance_id: str) -> int:
    """Publish missing messages and remove surplus ones. Return the number published."""
    slots: Counter[str] = Counter()
    for worker in workers.list_recent_workers(db):
        slots.update(dict.fromkeys(worker.queues, worker.slots))
    demands_by_queue = defaultdict(list)
    for demand in workers.list_queue_demands(db):
        demands_by_queue[demand.queue].append(demand)
    return sum(
        _rebalance_queue(broker, build_broker_key(queue, instance_id), demands, slots[queue])
        for queue, demands in demands_by_queue.items()
    )

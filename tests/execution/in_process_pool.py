"""A replacement for `LocalPool` that executes the same batches without starting a process."""

from rasidnet.execution.batch_executor import BatchExecutor
from rasidnet.execution.slot_table import SlotState
from tests.store.factories import make_lease_owner


class InProcessPool:
    def __init__(self, db, processes):
        self._executor = BatchExecutor(db, make_lease_owner(), SlotState())

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._executor.stop.set()

    def train(self, job_ids, progress):
        for job_id in job_ids:
            while self._executor.execute_next_batch(job_id):
                pass

"""The configuration that a local pool or a worker passes to its training processes."""

import json
import os
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Self

from rasidnet import host
from rasidnet.execution.slot_table import SlotTable
from rasidnet.store.database import Database
from rasidnet.store.leases import LeaseOwner

if TYPE_CHECKING:
    from rasidnet.execution.batch_executor import BatchExecutor

_CONFIG_ENV_VAR = "RASIDNET_PROCESS_CONFIG"


@dataclass(frozen=True, kw_only=True, repr=False)
class ProcessConfig:
    """Contains passwords, so it is passed in the environment and never on a command line."""

    db_url: str
    worker_id: str
    lease_seconds: float
    slot_count: int
    slot_table_name: str
    broker_url: str | None = None  # None for a local pool
    queues: list[str] | None = None  # None for a local pool

    def build_environment(self) -> dict[str, str]:
        """Return the variables to add to a training process's environment."""
        return host.SINGLE_THREAD_ENV | {_CONFIG_ENV_VAR: json.dumps(asdict(self))}

    @classmethod
    def read_from_environment(cls) -> Self:
        """Return the configuration that the parent process set with `build_environment`."""
        return cls(**json.loads(os.environ[_CONFIG_ENV_VAR]))

    @property
    def slot_table(self) -> SlotTable:
        return SlotTable.open_shared(self.slot_count, self.slot_table_name)

    def create_executor(self, slot_index: int) -> BatchExecutor:
        """Return the executor of the calling process, which occupies the slot `slot_index`."""
        from rasidnet.execution.batch_executor import BatchExecutor

        owner = LeaseOwner(
            worker_id=self.worker_id,
            pid=os.getpid(),
            lease_seconds=self.lease_seconds,
            queues=None if self.queues is None else tuple(self.queues),
        )
        db = Database(self.db_url, is_background=True)
        return BatchExecutor(db, owner, self.slot_table.occupy_slot(slot_index, owner.pid))

"""The parent's side of the slot table: renews leases, kills hung processes and records crashes."""

import contextlib
import logging
import threading
import time
from typing import Protocol

from rasidnet.errors import RasidnetError
from rasidnet.execution.slot_table import SlotState, SlotTable
from rasidnet.store import leases
from rasidnet.store.database import Database
from rasidnet.store.failures import MAX_CRASH_COUNT, FailureKind, RunFailure
from rasidnet.text_formatting import format_duration

_POLL_INTERVAL_SECONDS = 0.1
_LEASE_RENEWAL_INTERVAL_SECONDS = 1.0  # also the delay before a process notices a cancel

log = logging.getLogger(__name__)


class ProcessPool(Protocol):
    def is_process_alive(self, index: int, pid: int) -> bool: ...

    def kill_process(self, index: int, pid: int) -> None: ...


class SlotMonitor(threading.Thread):
    """Runs in the parent, so that it still works when a training process is blocked or holds its GIL.

    Attributes:
        lock: Held while the thread may be inside a library call, during which a fork is unsafe.
        crash_count: The number of processes that died while they held a lease.
    """

    def __init__(
        self, db: Database, table: SlotTable, pool: ProcessPool, *, lease_seconds: float, hang_timeout: float
    ) -> None:
        super().__init__(daemon=True)
        self._db, self._table, self._pool = db, table, pool
        self._lease_seconds, self._hang_timeout = lease_seconds, hang_timeout
        self._killed_pids: set[int] = set()
        self._next_renewal_time = 0.0
        self._stop_event = threading.Event()
        self.lock = threading.Lock()
        self.crash_count = 0

    def run(self) -> None:
        while not self._stop_event.wait(_POLL_INTERVAL_SECONDS):
            # Training continues through an outage, which the pool's own statements report.
            with self.lock, contextlib.suppress(RasidnetError):
                self.check_slots()

    def request_stop(self) -> None:
        """End the monitoring, and tell the processes to commit their finished runs and claim no more."""
        self._stop_event.set()
        for index in range(self._table.size):
            self._table.get_state(index).is_stop_requested = True

    def get_fault(self) -> str | None:
        """Return the fault that a slot currently reports, if any."""
        faults = (self._table.copy_state(index).get_fault() for index in range(self._table.size))
        return next(filter(None, faults), None)

    def is_every_slot_training(self) -> bool:
        return all(self._table.copy_state(index).checkpoint_time for index in range(self._table.size))

    def check_slots(self) -> None:
        states, now = {}, time.monotonic()
        for index in range(self._table.size):
            state = self._table.copy_state(index)
            if state.pid and not self._pool.is_process_alive(index, state.pid):
                self._record_exit(self._table.copy_state(index))
                self._table.clear_state(index)
            elif state.pid and now - (state.checkpoint_time or state.heartbeat_time) > self._hang_timeout:
                self._killed_pids.add(state.pid)
                self._pool.kill_process(index, state.pid)
            elif state.token:
                states[index] = state
        if states and now >= self._next_renewal_time:
            self._next_renewal_time = now + min(_LEASE_RENEWAL_INTERVAL_SECONDS, self._lease_seconds / 3)
            self._renew_leases(states)

    def _renew_leases(self, states: dict[int, SlotState]) -> None:
        tokens = [state.token.decode() for state in states.values()]
        valid_tokens = leases.renew_leases(self._db, tokens, self._lease_seconds)
        for index, state in states.items():
            # A process that is not training may still be claiming its lease.
            if state.checkpoint_time and state.token.decode() not in valid_tokens:
                self._table.get_state(index).revoked_token = state.token

    def _record_exit(self, state: SlotState) -> None:
        if not state.token or self._stop_event.is_set():
            return
        if state.pid in self._killed_pids:
            event = f"made no progress for {format_duration(self._hang_timeout)} and was killed"
            message = f"The process hung or died {MAX_CRASH_COUNT} times while training this run: it {event}."
        else:
            event = "died while training"
            message = (
                f"The process died {MAX_CRASH_COUNT} times while training this run, possibly out of memory."
            )
        run = (state.variant_id, state.seed) if state.variant_id else None
        failure = RunFailure(FailureKind.CRASH, message, state.is_verified)
        self.crash_count += 1
        leases.record_crash(self._db, state.token.decode(), run, failure)
        self._killed_pids.discard(state.pid)
        log.warning("Process %d %s. Its runs are queued again.", state.pid, event)

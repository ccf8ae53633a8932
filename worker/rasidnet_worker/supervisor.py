"""The thread in a worker's main process that sends heartbeats and does its share of queue maintenance."""

import contextlib
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from dataclasses import replace

from rasidnet.cluster.broker import PRESENCE_TTL_SECONDS, Broker
from rasidnet.cluster.queue_balancer import rebalance_queues
from rasidnet.errors import RasidnetError
from rasidnet.execution.slot_monitor import SlotMonitor
from rasidnet.store import leases, migrate, workers
from rasidnet.store.database import Database
from rasidnet.store.records import Worker
from rasidnet.text_formatting import format_count

HEARTBEAT_INTERVAL_SECONDS = 1.0
MAX_SKIPPED_HEARTBEATS = 2  # while every slot is training, so that no slot lacks a message
MAINTENANCE_INTERVAL_SECONDS = 0.9
IDLE_TIMEOUT_SECONDS = 2.0
SELF_TEST_INTERVAL_SECONDS = 10.0  # while it fails
SHUTDOWN_GRACE_SECONDS = 2.0  # for the slots to commit their finished runs
SHUTDOWN_TIMEOUT_SECONDS = 10.0  # by then the pool holds no lease, so exiting loses nothing
_STOP_POLL_INTERVAL_SECONDS = 0.05

log = logging.getLogger(__name__)


def restart_process() -> None:
    """Replace this process with a new one that has the same command line and process ID."""
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


class Supervisor(threading.Thread):
    """No exception ends this thread.

    Attributes:
        is_stopping: Set from a signal handler, where no lock may be taken.
        is_restart_needed: The database was replaced, so the worker's queue names are obsolete.
        self_test_fault: Why the start-up self-test failed, while it does.
        lock: Held while the thread may be inside a library call, during which a fork is unsafe.
    """

    def __init__(
        self,
        db: Database,
        broker: Broker,
        worker: Worker,
        monitor: SlotMonitor,
        *,
        instance_id: str,
        exit_when_idle: bool,
    ) -> None:
        super().__init__(daemon=True)
        self._db, self._broker, self._worker, self._monitor = db, broker, worker, monitor
        self._instance_id, self._exit_when_idle = instance_id, exit_when_idle
        self._last_active_time = time.monotonic()
        self._errors_by_component: dict[str, str] = {}
        self._reported_instance_ids: set[str] = set()
        self._reported_fault: str | None = None
        self._is_broker_checked = False
        self.is_stopping = self.is_restart_needed = False
        self.self_test_fault: str | None = None
        self.lock = threading.Lock()

    def run(self) -> None:
        while not self.is_stopping:
            with self.lock:
                self._run_iteration()
            self._wait_for_next_iteration()
        self._monitor.request_stop()
        deadline = time.monotonic() + SHUTDOWN_TIMEOUT_SECONDS
        time.sleep(SHUTDOWN_GRACE_SECONDS)
        while time.monotonic() < deadline:
            self.unregister_worker()
            time.sleep(HEARTBEAT_INTERVAL_SECONDS)
        restart_process() if self.is_restart_needed else os._exit(0)

    def _wait_for_next_iteration(self) -> None:
        for _ in range(1 + MAX_SKIPPED_HEARTBEATS):
            self.sleep_unless_stopping(HEARTBEAT_INTERVAL_SECONDS)
            if not self._monitor.is_every_slot_training():
                return
            self._last_active_time = time.monotonic()

    def sleep_unless_stopping(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while not self.is_stopping and time.monotonic() < deadline:
            time.sleep(_STOP_POLL_INTERVAL_SECONDS)

    def unregister_worker(self) -> None:
        """Release this worker's runs and delete its row."""
        with self.lock, self._track_outage("database"):
            if released_count := leases.release_worker_leases(self._db, self._worker.id):
                log.info("Released %s", format_count(released_count, "run"))
            workers.unregister_worker(self._db, self._worker.id)

    @contextlib.contextmanager
    def _track_outage(self, component: str) -> Iterator[None]:
        """Suppress any exception, and log when the component starts and stops failing."""
        try:
            yield
        except Exception as error:
            message = str(error) if isinstance(error, RasidnetError) else repr(error)
            if component not in self._errors_by_component:
                log.warning("%s", message)
            self._errors_by_component[component] = message
        else:
            if self._errors_by_component.pop(component, None):
                log.info("The %s works again", component)

    def _run_iteration(self) -> None:
        with self._track_outage("broker"):
            self._broker.register_presence("worker", self._instance_id, self._db.address.host_qualified_name)
            if not self._is_broker_checked:  # Celery would retry a denied command silently
                self._broker.check_round_trip()
                self._is_broker_checked = True
            self._warn_on_database_mismatch()
        with self._track_outage("database"):
            if migrate.get_instance_id(self._db) != self._instance_id:
                log.warning("The database %s was restored or replaced. Restarting.", self._db.address)
                self.is_restart_needed = True
                os.kill(os.getpid(), signal.SIGTERM)
                return
            self._send_heartbeat()
            # A worker that cannot publish leaves maintenance to the others.
            if "broker" not in self._errors_by_component:
                self._run_maintenance()
            if self._exit_when_idle:
                self._stop_if_idle()

    def _send_heartbeat(self) -> None:
        fault = self.self_test_fault or self._monitor.get_fault()
        if fault and not self._reported_fault:
            log.error("Not claiming runs. %s", fault)
        self._reported_fault = fault
        fault = fault or self._errors_by_component.get("broker")
        workers.update_heartbeat(self._db, replace(self._worker, trouble=fault))

    def _run_maintenance(self) -> None:
        if workers.try_acquire_maintenance_lock(self._db, MAINTENANCE_INTERVAL_SECONDS):
            if released_count := leases.release_expired_leases(self._db):
                log.warning("Queued %s again whose lease had expired", format_count(released_count, "run"))
            rebalance_queues(self._db, self._broker, self._instance_id)

    def _warn_on_database_mismatch(self) -> None:
        submitters = self._broker.list_registered_databases("submitter", PRESENCE_TTL_SECONDS)
        served = self._broker.list_registered_databases("worker", PRESENCE_TTL_SECONDS)
        for instance_id in submitters.keys() - served.keys() - self._reported_instance_ids:
            self._reported_instance_ids.add(instance_id)
            log.warning(
                "Jobs were submitted to another database (%s), which no worker uses. This worker uses %s. "
                "Give both the same --db.",
                submitters[instance_id],
                self._db.address,
            )

    def _stop_if_idle(self) -> None:
        """Runs that other workers have leased count as work, because those workers may still fail."""
        if any(demand.queue in self._worker.queues for demand in workers.list_queue_demands(self._db)):
            self._last_active_time = time.monotonic()
        elif time.monotonic() - self._last_active_time >= IDLE_TIMEOUT_SECONDS:
            log.info("No unfinished job is left for this worker")
            os.kill(os.getpid(), signal.SIGTERM)

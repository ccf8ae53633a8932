"""Starts a worker: waits for the database, runs the self-test, then runs Celery's process pool."""

import contextlib
import importlib
import logging
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from celery import signals

from rasidnet import host, method_registry
from rasidnet.cluster.broker import SOCKET_OPTIONS, Broker, create_celery_app
from rasidnet.cluster.queue_names import build_broker_key, list_supported_queues
from rasidnet.engine import ENGINE_VERSION
from rasidnet.engine.methods import BUILT_IN
from rasidnet.errors import RasidnetError, Unavailable
from rasidnet.execution.process_config import ProcessConfig
from rasidnet.execution.process_setup import freeze_imported_objects
from rasidnet.execution.slot_monitor import SlotMonitor
from rasidnet.execution.slot_table import SlotTable
from rasidnet.store import migrate
from rasidnet.store.database import Database
from rasidnet.store.records import Worker
from rasidnet.store.retry import retry_while_unavailable
from rasidnet.text_formatting import format_count
from rasidnet.version import RELEASE
from rasidnet_worker.logging_config import configure_logging
from rasidnet_worker.supervisor import SELF_TEST_INTERVAL_SECONDS, Supervisor, restart_process

_TASK_MODULE = "rasidnet_worker.task"
_USES_FORK = sys.platform == "linux"
# Celery's defaults would withhold messages from other workers and give up on a broker that stays down.
# Messages are acknowledged on arrival: leases, not Redis, recover lost work.
CELERY_CONFIG = {
    "include": [_TASK_MODULE],
    # Forked slots share the main process's imports, which saves a second and about 100 MB each.
    "worker_pool_start_method": "fork" if _USES_FORK else "spawn",
    "worker_proc_alive_timeout": 120.0,
    "worker_disable_prefetch": True,
    "worker_prefetch_multiplier": 1,
    "worker_lost_wait": 1.0,
    "worker_enable_remote_control": False,
    "worker_cancel_long_running_tasks_on_connection_loss": False,
    "worker_enable_prefetch_count_reduction": False,
    "broker_transport_options": SOCKET_OPTIONS,
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
    "broker_channel_error_retry": True,
}

log = logging.getLogger(__name__)


class _CeleryProcesses:
    """The `ProcessPool` of Celery's processes, which Celery reaps and replaces."""

    def is_process_alive(self, index: int, pid: int) -> bool:
        try:
            os.kill(pid, 0)
        except OSError:
            return False
        return True

    def kill_process(self, index: int, pid: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def _set_stop_handler(handler: Any) -> None:
    for signal_number in signal.SIGTERM, signal.SIGINT:
        signal.signal(signal_number, handler)


def _wait_for_database(db: Database) -> tuple[str, str]:
    """Return the database's ID and instance ID, once it accepts connections."""

    def read_ids() -> tuple[str, str]:
        migrate.initialise_schema(db)
        return migrate.get_database_id(db), migrate.get_instance_id(db)

    _set_stop_handler(lambda *_: sys.exit(0))
    ids = retry_while_unavailable(read_ids)
    assert ids is not None
    return ids


def _load_engine() -> str | None:
    """Do once the imports that every slot would repeat, and return the fault of the self-test, if any."""
    from rasidnet.execution.self_test import run_self_test

    importlib.import_module(_TASK_MODULE)
    for name in BUILT_IN:
        with contextlib.suppress(RasidnetError):  # the method then fails in its slot
            method_registry.load_method(name)
    return run_self_test()


def _run_celery(broker: Broker, worker: Worker, instance_id: str) -> None:
    import celery.apps.worker

    celery.apps.worker.safe_say = lambda *_: None  # its signal handlers would write to stdout
    app = create_celery_app(broker.address)
    app.conf.update(CELERY_CONFIG)
    app.Worker(
        hostname=worker.id,
        concurrency=worker.slots,
        queues=[build_broker_key(queue, instance_id) for queue in worker.queues],
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    ).start()


def run_worker(
    db_url: str,
    broker_url: str,
    *,
    slots: int | None,
    lease_seconds: float,
    hang_timeout: float,
    exit_when_idle: bool,
) -> int:
    """Train queued jobs until stopped, and return the exit status. Call it from the main thread.

    Args:
        slots: The number of training processes; None for one per available CPU.
        lease_seconds: How long this worker's runs stay leased after its last renewal.
        hang_timeout: Seconds without a checkpoint after which a training process is killed.
        exit_when_idle: Stop when no job that this worker supports is unfinished.

    Raises:
        RasidnetError: If a URL or a login is wrong, or the schema belongs to another release.
    """
    configure_logging()
    db, broker = Database(db_url, is_background=True), Broker(broker_url)
    with contextlib.suppress(Unavailable):  # the supervisor reports an outage, and Celery retries
        broker.ping()
    with ThreadPoolExecutor(1) as pool:
        engine_future = pool.submit(_load_engine)
        database_id, instance_id = _wait_for_database(db)
    freeze_imported_objects()
    worker = Worker(
        id=host.generate_worker_id(),
        host=host.get_hostname(),
        pid=os.getpid(),
        release=RELEASE,
        engine_version=ENGINE_VERSION,
        slots=slots or host.get_cpu_count(),
        queues=list_supported_queues(database_id),
    )

    table = SlotTable(worker.slots)
    if _USES_FORK:  # slots inherit the mapping, so a killed worker need not leak the name
        table.unlink()
    config = ProcessConfig(
        db_url=db_url,
        broker_url=broker_url,
        worker_id=worker.id,
        lease_seconds=lease_seconds,
        queues=worker.queues,
        slot_count=worker.slots,
        slot_table_name=table.name,
    )
    for name in [name for name in os.environ if name.startswith("CELERY_")]:
        del os.environ[name]  # they belong to another program
    os.environ.update(config.build_environment() | {"C_FORCE_ROOT": "1"})
    monitor = SlotMonitor(
        db, table, _CeleryProcesses(), lease_seconds=lease_seconds, hang_timeout=hang_timeout
    )
    supervisor = Supervisor(
        db, broker, worker, monitor, instance_id=instance_id, exit_when_idle=exit_when_idle
    )
    supervisor.self_test_fault = engine_future.result()

    def request_stop(*_: Any, **__: Any) -> None:
        supervisor.is_stopping = True

    _set_stop_handler(request_stop)
    signals.worker_shutting_down.connect(request_stop)
    for thread in monitor, supervisor:
        os.register_at_fork(before=thread.lock.acquire, after_in_parent=thread.lock.release)
        thread.start()
    log.info(
        "Worker %s (rasidnet %s, %s) is serving %s through %s",
        *(worker.id, RELEASE, format_count(worker.slots, "slot"), db.address, broker.address),
    )
    try:
        while supervisor.self_test_fault and not supervisor.is_stopping:
            supervisor.sleep_unless_stopping(SELF_TEST_INTERVAL_SECONDS)
            supervisor.self_test_fault = _load_engine()
        if not supervisor.is_stopping:
            _run_celery(broker, worker, instance_id)
    finally:
        was_stop_requested, supervisor.is_stopping = supervisor.is_stopping, True
        supervisor.unregister_worker()
        table.unlink()
        log.info("Worker %s has stopped", worker.id)
    if supervisor.is_restart_needed:
        restart_process()
    return 0 if was_stop_requested else 1

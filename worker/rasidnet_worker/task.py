"""The only Celery task: execute one batch of a job, then publish the message for the next."""

import contextlib
import functools
import logging
from typing import Any

from billiard.process import current_process
from celery import shared_task, signals

from rasidnet.cluster.broker import TASK_NAME, Broker
from rasidnet.errors import RasidnetError, Unavailable
from rasidnet.execution import process_setup
from rasidnet.execution.batch_executor import BatchExecutor, RunsDeferredError
from rasidnet.execution.fault_detector import format_exception
from rasidnet.execution.process_config import ProcessConfig
from rasidnet.execution.self_test import run_self_test
from rasidnet.results.column_cache import prefill_cache
from rasidnet_worker import logging_config  # noqa: F401 (a spawned process needs its signal receiver)
from rasidnet_worker.supervisor import SELF_TEST_INTERVAL_SECONDS

_BACKOFF_SECONDS = 1.0
_FAULT_REPORT_SECONDS = 5.0  # after the last message that the fault affected
_MAX_LOGGED_FAILURES = 5  # per batch

log = logging.getLogger(__name__)


@functools.cache
def _get_process_resources() -> tuple[BatchExecutor, Broker]:
    config = ProcessConfig.read_from_environment()
    return config.create_executor(current_process().index), Broker(str(config.broker_url))


@signals.worker_process_init.connect  # type: ignore[untyped-decorator]
def _initialise_process(**_: Any) -> None:
    process_setup.freeze_imported_objects()
    _get_process_resources()


def _report_fault(executor: BatchExecutor, fault: str) -> None:
    """Occupy the slot while it is faulty, so that it takes no messages from healthy workers."""
    executor.state.set_fault(fault, _FAULT_REPORT_SECONDS)
    while not executor.stop.is_set() and (self_test_fault := run_self_test()):
        executor.state.set_fault(self_test_fault, SELF_TEST_INTERVAL_SECONDS + _FAULT_REPORT_SECONDS)
        executor.stop.wait(SELF_TEST_INTERVAL_SECONDS)


@shared_task(name=TASK_NAME, bind=True)  # type: ignore[untyped-decorator]
def process_batch(task: Any, job_id: str) -> None:
    """If the task or its message is lost, the runs stay in the database and maintenance publishes another."""
    executor, broker = _get_process_resources()

    def publish_next_message() -> None:
        with contextlib.suppress(RasidnetError):  # the supervisor reports a broker outage
            broker.publish_job(task.request.delivery_info["routing_key"], job_id)

    try:
        summary = executor.execute_next_batch(str(job_id))
    except Exception as error:
        publish_next_message()
        if not isinstance(error, RunsDeferredError | Unavailable):
            _report_fault(executor, format_exception(error))
        executor.stop.wait(_BACKOFF_SECONDS)
        return
    if summary is None:
        prefill_cache(executor.db, str(job_id))
    else:
        publish_next_message()
        for variant, seed, message in summary.failures[:_MAX_LOGGED_FAILURES]:
            log.error("Job %s, %s, seed %d: %s", job_id, variant, seed, message)

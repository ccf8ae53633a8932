"""The checks of `doctor`. Each exercises one part of an installation, and names the remedy if it fails."""

import contextlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from rasidnet.cluster.status import detect_database_mismatch, diagnose_stalled_job
from rasidnet.errors import RasidnetError
from rasidnet.option_names import format_option
from rasidnet.store import integrity, jobs, migrate, workers
from rasidnet.store.database import Database
from rasidnet.text_formatting import format_count


@dataclass(frozen=True, kw_only=True)
class HealthCheck:
    part: str
    ok: bool
    finding: str  # includes the remedy if the check failed


def _is_file_missing(db: Database) -> bool:
    return db.address.file is not None and not db.address.file.exists()


def _check_database(db: Database) -> str:
    if db.address.file is not None and _is_file_missing(db):
        directory = db.address.file.resolve().parent
        if not directory.is_dir():
            raise RasidnetError(
                f"The directory {directory} does not exist. Create it, or change {format_option('db')}."
            )
        # A file beside it shows that SQLite works here, without creating the database.
        probe = Database(directory / f".rasidnet-check-{secrets.token_hex(4)}.db")
        try:
            integrity.check_write_access(probe)
        except RasidnetError as error:
            raise RasidnetError(str(error).replace(str(probe.address), str(db.address))) from None
        finally:
            probe.close()
            with contextlib.suppress(OSError):
                Path(str(probe.address)).unlink()
        return f"{db.address} will be created by the first job"
    integrity.check_storage(db)
    return f"{db.address} answers"


def _check_schema(db: Database) -> str:
    has_schema = migrate.is_schema_current(db)
    if has_schema:
        integrity.check_completeness(db)
    if not _is_file_missing(db):
        integrity.check_write_access(db)
    return (
        f"revision {migrate.HEAD}, complete and writable"
        if has_schema
        else "empty; the first job or worker creates it"
    )


def _check_broker(url: str | None) -> str:
    if url is None:
        return f"none given; `submit` and `worker` need {format_option('broker')} or RASIDNET_BROKER_URL"
    from rasidnet.cluster.broker import Broker

    with contextlib.closing(Broker(url)) as broker:
        broker.ping()
        broker.check_round_trip()
        return f"{broker.address} delivers messages"


def _check_workers(db: Database, broker_url: str | None) -> str:
    has_schema = migrate.is_schema_current(db)
    live_workers = workers.list_recent_workers(db) if has_schema else []
    for demand in workers.list_queue_demands(db) if has_schema else []:
        if (job := jobs.get_job(db, demand.job_id)) and (
            diagnosis := diagnose_stalled_job(db, job, broker_url)
        ):
            raise RasidnetError(f"Job {job.id} is waiting. {diagnosis}")
    for worker in live_workers:
        if worker.trouble:
            raise RasidnetError(f"{worker.id} reports: {worker.trouble}")
    if broker_url and not live_workers:
        mismatch = detect_database_mismatch(db, broker_url) if has_schema else None
        raise RasidnetError(mismatch or "No worker is running. Start one with `rasidnet worker`.")
    slot_count = sum(worker.slots for worker in live_workers)
    return f"{format_count(len(live_workers), 'worker')} with {format_count(slot_count, 'slot')}"


def _run_check(part: str, check: Callable[[], str]) -> HealthCheck:
    try:
        return HealthCheck(part=part, ok=True, finding=check())
    except RasidnetError as error:
        return HealthCheck(part=part, ok=False, finding=str(error))


def run_health_checks(db: Database, broker_url: str | None) -> list[HealthCheck]:
    """Check the database, the schema, the broker and the workers. Omit parts that need a failed one."""
    checks = [_run_check("database", lambda: _check_database(db))]
    if checks[0].ok:
        checks.append(_run_check("schema", lambda: _check_schema(db)))
    is_usable = checks[-1].ok
    checks.append(_run_check("broker", lambda: _check_broker(broker_url)))
    if is_usable:
        checks.append(_run_check("workers", lambda: _check_workers(db, broker_url)))
    return checks

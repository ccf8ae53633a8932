"""Claims, trains and commits batches: the work of a local pool's process and of a Celery task."""

import contextlib
import threading
import time
from collections import defaultdict, deque
from dataclasses import dataclass, field

import numpy as np

from rasidnet.engine.kernels.compilation import is_compiling
from rasidnet.errors import RasidnetError, Unavailable
from rasidnet.execution.fault_detector import FaultDetector, MachineFaultError, format_exception
from rasidnet.execution.seed_rule import get_seed_rule
from rasidnet.execution.self_test import run_self_test
from rasidnet.execution.slot_table import SlotState
from rasidnet.execution.trainer import Trainer, UnscoredRun, score_run
from rasidnet.store import jobs, leases, run_counts
from rasidnet.store.database import Database
from rasidnet.store.job_data import load_job_data
from rasidnet.store.leases import SHARED_ENCODING_SEED, LeaseOwner, VariantResults
from rasidnet.store.records import Lease, Variant
from rasidnet.store.retry import retry_while_unavailable

MAX_CACHED_TRAINERS = 4  # jobs alternate, so the preprocessed rows of the last few are kept
MAX_CACHED_CELLS = 20_000_000
IDLE_CONNECTION_TIMEOUT_SECONDS = 5.0
# Multiples of a batch's target duration. Releasing runs costs writes, so a slightly late batch continues.
_LAST_START_FACTOR = 1.5  # after this, no further run starts
_EARLY_COMMIT_FACTOR = 2.0  # after this, all runs but the current one are committed or released
_HOUSEKEEPING_INTERVAL_SECONDS = 0.5
# Short runs are scored in groups, which keeps the code of each phase in the CPU's caches and saves a fifth.
_SCORING_INTERVAL_SECONDS = 0.01


class _RunAborted(BaseException):
    """Unwinds a run. It is not an `Exception`, so that a method's own handlers do not catch it."""


class RunsDeferredError(Exception):
    """The job has pending runs, but they have failed in this process and are left for other workers."""


@dataclass(kw_only=True)
class BatchSummary:
    failures: list[tuple[str, int, str]] = field(default_factory=list)  # variant name, seed, message


class BatchExecutor:
    """Executes batches in one process, and publishes its progress in `state` for the `SlotMonitor`.

    Setting `stop` ends the current batch at its next checkpoint.
    """

    def __init__(self, db: Database, owner: LeaseOwner, state: SlotState) -> None:
        self.db, self.owner, self.state = db, owner, state
        self.stop = threading.Event()
        self.detector = FaultDetector()
        self._trainers: dict[str, Trainer] = {}
        threading.Thread(target=self._run_housekeeping_loop, daemon=True).start()

    def _run_housekeeping_loop(self) -> None:
        while not self.stop.wait(_HOUSEKEEPING_INTERVAL_SECONDS):
            self.state.heartbeat_time = time.monotonic()
            if is_compiling() and self.state.checkpoint_time:  # compilation is not a hang
                self.state.checkpoint_time = self.state.heartbeat_time
            self.db.close_if_idle(IDLE_CONNECTION_TIMEOUT_SECONDS)
            if self.state.is_stop_requested:
                self.stop.set()

    def _get_trainer(self, job_id: str) -> Trainer | None:
        trainer = self._trainers.pop(job_id, None)
        if trainer is None:
            while len(self._trainers) >= MAX_CACHED_TRAINERS or self._count_cached_cells() > MAX_CACHED_CELLS:
                del self._trainers[next(iter(self._trainers))]
            if (job := jobs.get_job(self.db, job_id)) is None:
                return None
            trainer = Trainer(job, load_job_data(self.db, job))
        self._trainers[job_id] = trainer
        return trainer

    def _count_cached_cells(self) -> int:
        tables = [trainer.data.table for trainer in self._trainers.values()]
        return sum(len(table) * len(table.inputs) for table in tables if table)

    def execute_next_batch(self, job_id: str) -> BatchSummary | None:
        """Claim, train and commit one batch of the job. Return None if there is no run to claim.

        Raises:
            MachineFaultError: If this process cannot train the job at present.
            RunsDeferredError: If the job's pending runs are left for other workers.
            Unavailable: If the database cannot be reached for the claim.
        """
        if fault := self.detector.get_fault(job_id):
            raise MachineFaultError(fault)
        if self.state.is_stop_requested:
            return None
        token = leases.generate_token()
        self.state.token = token.encode()
        try:
            lease = leases.claim_batch(self.db, job_id, self.owner, token)
            summary = self._execute_batch(lease) if lease else None
        finally:
            self.state.token, self.state.checkpoint_time, self.state.variant_id = b"", 0.0, 0
        if fault := self.detector.get_fault(job_id):
            raise MachineFaultError(fault)
        if not lease and self.detector.has_failures(job_id) and run_counts.has_pending_runs(self.db, job_id):
            raise RunsDeferredError
        return summary

    def _execute_batch(self, lease: Lease) -> BatchSummary | None:
        self.state.checkpoint_time = time.monotonic()
        try:
            trainer = self._get_trainer(lease.job_id)
        except Exception as error:
            self.state.checkpoint_time = 0.0
            retry_while_unavailable(lambda: leases.commit_batch(self.db, lease, {}), self.stop)
            if isinstance(error, Unavailable):
                raise
            if run_counts.has_pending_runs(self.db, lease.job_id):  # otherwise the job was just deleted
                fault = f"Job {lease.job_id} cannot be loaded on this machine: {format_exception(error)}"
                self.detector.pause_job(lease.job_id, fault)
            return None
        return _Batch(self, lease, trainer).execute_runs() if trainer else None


class _Batch:
    def __init__(self, executor: BatchExecutor, lease: Lease, trainer: Trainer) -> None:
        self._executor, self._lease, self._trainer = executor, lease, trainer
        self._state, self._detector = executor.state, executor.detector
        self._token = lease.token.encode()
        self._pending_results: dict[int, VariantResults] = defaultdict(VariantResults)
        self._unscored_runs: deque[tuple[Variant, UnscoredRun]] = deque()
        self._variants = {variant.id: variant for variant in trainer.job.variants}
        self._summary = BatchSummary()
        self._has_other_runs = lease.run_count > 1
        self._has_passed_self_test = False
        self._start_time = self._run_start_time = self._scoring_time = time.monotonic()

    @np.errstate(all="ignore")  # overflow is a rejected step
    def execute_runs(self) -> BatchSummary:
        with contextlib.suppress(_RunAborted):
            for variant_id, seeds in self._lease.seeds_by_variant.items():
                self._train_seeds(self._variants[variant_id], seeds)
        with contextlib.suppress(_RunAborted):
            self._score_runs()
        self._state.variant_id = 0
        try:
            self._commit_results()
        except RasidnetError:
            # The database rejects the results, so the runs must not look as if they were being trained.
            with contextlib.suppress(RasidnetError):
                leases.commit_batch(self._executor.db, self._lease, {})
            raise
        return self._summary

    def _train_seeds(self, variant: Variant, seeds: list[int]) -> None:
        start_time = time.monotonic()
        deadline = self._start_time + _LAST_START_FACTOR * self._lease.target_seconds
        for count, seed in enumerate(seeds, 1):
            self._train_run(variant, seed)
            now = time.monotonic()
            self._pending_results[variant.id].seconds_per_run = (now - start_time) / count
            if now > deadline or self._detector.get_fault(self._lease.job_id):
                raise _RunAborted

    def _train_run(self, variant: Variant, seed: int) -> None:
        state = self._state
        state.variant_id, state.seed = variant.id, seed
        state.is_verified = variant.id in self._detector.verified_variant_ids
        state.checkpoint_time = self._run_start_time = time.monotonic()
        try:
            self._unscored_runs.append((variant, self._trainer.fit_run(variant, seed, self._on_checkpoint)))
        except Exception as error:
            self._score_runs()  # the fault detector must see the outcomes in order
            self._record_failure(variant, seed, error)
        if not state.is_verified or time.monotonic() - self._scoring_time > _SCORING_INTERVAL_SECONDS:
            self._score_runs()

    def _score_runs(self) -> None:
        """Move the unscored runs to the pending results."""
        state = self._state
        current_run = state.variant_id, state.seed
        while self._unscored_runs:
            variant, run = self._unscored_runs.popleft()
            state.variant_id, state.seed = variant.id, run.seed
            try:
                output = score_run(run)
            except Exception as error:
                self._record_failure(variant, run.seed, error)
                continue
            self._detector.verified_variant_ids.add(variant.id)
            self._detector.reset_job(self._lease.job_id)
            results = self._pending_results[variant.id]
            results.trained.append(output)
            key = run.seed if self._trainer.data.protocol.resplit else SHARED_ENCODING_SEED
            is_stored = key == SHARED_ENCODING_SEED and variant.id in self._lease.trainable_variant_ids
            if not is_stored and key not in results.encodings:
                results.encodings[key] = run.data.encoding.to_dict()
        state.variant_id, state.seed = current_run
        self._scoring_time = time.monotonic()

    def _record_failure(self, variant: Variant, seed: int, error: Exception) -> None:
        if not self._has_passed_self_test and (fault := run_self_test()):
            self._detector.pause_job(self._lease.job_id, fault)
            raise _RunAborted
        self._has_passed_self_test = True
        failure = self._detector.classify_failure(self._lease, variant.id, error)
        self._pending_results[variant.id].failures[seed] = failure
        self._summary.failures.append((variant.name, seed, failure.message))

    def _on_checkpoint(self) -> None:
        state = self._state
        now = state.checkpoint_time = time.monotonic()
        if state.revoked_token == self._token or self._executor.stop.is_set():
            raise _RunAborted
        # An unexpectedly long run must not delay the batch's results or its remaining runs.
        if (
            self._has_other_runs
            and now - self._start_time > _EARLY_COMMIT_FACTOR * self._lease.target_seconds
        ):
            self._has_other_runs = False
            self._score_runs()
            results = self._pending_results[state.variant_id]
            results.seconds_per_run = results.seconds_per_run or now - self._run_start_time
            try:
                is_leased = self._commit_results(keep=(state.variant_id, state.seed))
            except Exception:  # not the run's fault; the final commit raises it again
                raise _RunAborted from None
            if not is_leased:
                raise _RunAborted
            state.checkpoint_time = time.monotonic()

    def _commit_results(self, keep: tuple[int, int] | None = None) -> bool:
        """Commit pending results, retrying on `Unavailable` until `stop` is set. False if not stored."""
        results, executor = self._pending_results, self._executor
        self._state.checkpoint_time = 0.0  # waiting for the database is not a hang
        seed_rule = get_seed_rule(self._trainer.job)
        commit = retry_while_unavailable(
            lambda: leases.commit_batch(executor.db, self._lease, results, keep, seed_rule), executor.stop
        )
        self._pending_results = defaultdict(VariantResults)
        if commit and commit.error_count:
            self._detector.reset_job(self._lease.job_id)
        return commit is not None

"""The records that the store reads and writes. Field names are SQL columns and JSON keys."""

import enum
from dataclasses import dataclass
from typing import Any, NamedTuple

from rasidnet.errors import make_unknown_name_error
from rasidnet.variant_names import match_names


class RunState(enum.StrEnum):
    QUEUED = "queued"  # waiting to be claimed
    RUNNING = "running"  # claimed under a lease
    DONE = "done"  # trained and recorded, whatever the outcome
    ERROR = "error"  # could not be trained: neither a success nor a failure
    CANCELLED = "cancelled"  # cancelled before a result was stored


@dataclass(frozen=True, kw_only=True)
class Variant:
    id: int = 0  # assigned by the store
    name: str
    method: str
    settings: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Job:
    id: str
    name: str | None
    owner: str
    created_at: float = 0.0  # assigned by the store
    problem: str
    goal: float | None
    first_seed: int
    seeds: int
    spec: dict[str, Any]  # the options as submitted
    protocol: dict[str, Any]  # how the data is split and how large a network may grow
    dataset: str | None
    test_dataset: str | None
    engine_version: int
    release: str
    plugins: dict[str, str]  # the hash of each installed package whose methods the job uses
    queue: str | None
    variants: tuple[Variant, ...]

    @property
    def seed_range(self) -> range:
        return range(self.first_seed, self.first_seed + self.seeds)

    def find_variant(self, name: str) -> Variant:
        """Return the one variant that `name` denotes, in any form that `stats` or `compare` prints.

        Raises:
            InputError: If no single variant matches.
        """
        names = [variant.name for variant in self.variants]
        if name in names:
            return self.variants[names.index(name)]
        reference = name.removeprefix(f"{self.id}/").removeprefix(f"{self.name}/")
        reference = self.spec.get("label", {}).get(reference, reference)
        indices = match_names(reference, names, [variant.method for variant in self.variants])
        if len(indices) != 1:
            raise make_unknown_name_error("variant", name, names)
        return self.variants[indices[0]]


@dataclass(frozen=True, kw_only=True)
class RunCounts:
    queued: int = 0
    running: int = 0
    done: int = 0
    error: int = 0
    cancelled: int = 0
    successes: int = 0

    @property
    def total(self) -> int:
        return self.queued + self.running + self.done + self.error + self.cancelled

    @property
    def pending(self) -> int:
        return self.queued + self.running

    @property
    def state(self) -> RunState:
        if self.pending:
            return RunState.QUEUED if self.queued == self.total else RunState.RUNNING
        return RunState.CANCELLED if self.cancelled else RunState.ERROR if self.error else RunState.DONE

    def __add__(self, other: RunCounts) -> RunCounts:
        return RunCounts(**{name: count + getattr(other, name) for name, count in vars(self).items()})


class RunOutput(NamedTuple):
    """A finished run to be stored. A non-finite metric is None."""

    outcome: str
    seed: int
    train_arv: float | None
    train_mse: float | None
    validation_arv: float | None
    test_arv: float | None
    test_mse: float | None
    test_accuracy: float | None  # classification only
    parameters: int
    architecture: str
    product_units: int
    iterations: int
    evaluations: int
    cpu_seconds: float
    fingerprint: str
    network: bytes
    history: bytes
    encoding_overrides: str | None = None  # JSON: where the run's encoding differs from its split's
    held_out_predictions: bytes | None = None
    train_log_loss: float | None = None
    validation_log_loss: float | None = None
    test_log_loss: float | None = None
    test_auc: float | None = None
    test_balanced_accuracy: float | None = None
    baseline_log_loss: float | None = None
    baseline_accuracy: float | None = None
    baseline_balanced_accuracy: float | None = None


class Run(NamedTuple):
    """A stored run. `outcome` and the result fields are None until the run is done."""

    variant: str
    seed: int
    state: str
    outcome: str | None
    train_arv: float | None
    train_mse: float | None
    validation_arv: float | None
    test_arv: float | None
    test_mse: float | None
    test_accuracy: float | None  # classification only
    parameters: int | None
    architecture: str | None
    product_units: int | None
    iterations: int | None
    evaluations: int | None
    cpu_seconds: float | None
    fingerprint: str | None
    error: str | None
    # Classification only. The baseline predicts the training rows' class frequencies for every test row.
    train_log_loss: float | None = None
    validation_log_loss: float | None = None
    test_log_loss: float | None = None
    test_auc: float | None = None
    test_balanced_accuracy: float | None = None
    baseline_log_loss: float | None = None
    baseline_accuracy: float | None = None
    baseline_balanced_accuracy: float | None = None

    @property
    def selection_metric(self) -> str:
        """The name of the field by which the best run is selected."""
        names = "validation_log_loss", "validation_arv", "train_log_loss"
        return next((name for name in names if getattr(self, name) is not None), "train_arv")

    @property
    def sort_key(self) -> tuple[bool, float, int]:
        """The order of `select_best_runs`, best first."""
        error = getattr(self, self.selection_metric)
        return self.validation_arv is None, float("inf") if error is None else error, self.parameters or 0


@dataclass(frozen=True, kw_only=True)
class RunArtifacts:
    network: bytes
    history: bytes
    encoding: dict[str, Any]
    encoding_overrides: str | None
    held_out_predictions: bytes | None


@dataclass(frozen=True, kw_only=True)
class Lease:
    """A batch of one job's runs that one process has claimed."""

    token: str
    job_id: str
    worker_id: str
    seeds_by_variant: dict[int, list[int]]  # by variant ID; the seeds are sorted
    target_seconds: float = 0.0  # the duration that the batch was sized for
    is_retry: bool = False  # its run has already failed on this worker
    trainable_variant_ids: frozenset[int] = frozenset()  # the variants that had a result at the claim

    @property
    def run_count(self) -> int:
        return sum(map(len, self.seeds_by_variant.values()))


@dataclass(frozen=True, kw_only=True)
class Worker:
    id: str
    host: str
    pid: int
    release: str
    engine_version: int
    slots: int
    queues: list[str]
    trouble: str | None = None  # the error that stops it from claiming runs
    seconds_since_seen: float = 0.0
    live: bool = True


@dataclass(frozen=True, kw_only=True)
class QueueDemand:
    """The remaining work of an unfinished queued job."""

    job_id: str
    queue: str
    queued_run_count: int
    lease_count: int

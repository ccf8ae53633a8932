"""A job's data, and the protocol that splits it for each seed."""

from dataclasses import dataclass
from functools import cached_property

from rasidnet.problems.catalogue import generate
from rasidnet.tabular.splits import Fold, Split, split_table
from rasidnet.tabular.table import Table


@dataclass(frozen=True, kw_only=True)
class EvaluationProtocol:
    """The conditions that all runs of a job share. The fields are stored as JSON with the job."""

    test_fraction: float
    validation_fraction: float
    split_seed: int
    resplit: bool  # whether the split depends on the seed; always true with `folds`
    noise: float
    max_parameters: int | None
    folds: int | None = None  # seed s tests on fold s mod `folds`
    split_version: int = 1  # see `tabular.splits`; a job that stores none has version 1
    durations_in_seconds: bool = False  # False for a table that 0.1.0 read: it holds counts of their unit


@dataclass(frozen=True, kw_only=True)
class JobData:
    problem: str
    protocol: EvaluationProtocol
    table: Table | None  # None for a built-in problem
    test: Table | None

    def get_split(self, seed: int) -> Split:
        """Return the split for `seed`. It is the same for all seeds unless `protocol.resplit` is set."""
        return (
            self._create_split(seed) if self.protocol.resplit or self.protocol.folds else self._shared_split
        )

    @cached_property
    def _shared_split(self) -> Split:
        return self._create_split(0)

    def _create_split(self, seed: int) -> Split:
        protocol = self.protocol
        fold = Fold(seed % protocol.folds, protocol.folds) if protocol.folds else None
        split_key = (
            f"{protocol.split_seed}:{seed}" if protocol.resplit and not fold else str(protocol.split_seed)
        )
        table, test = (
            generate(self.problem, protocol.noise, split_key)
            if self.table is None
            else (self.table, self.test)
        )
        return split_table(
            table,
            test,
            protocol.test_fraction,
            protocol.validation_fraction,
            split_key,
            version=protocol.split_version,
            fold=fold,
        )

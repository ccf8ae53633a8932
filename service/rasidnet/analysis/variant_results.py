"""The input of every analysis: the finished runs of one variant, as arrays."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.engine.arrays import BoolArray, FloatArray, IntArray
from rasidnet.store.records import Job, RunCounts, Variant

COST_METRICS = ("evaluations", "cpu_seconds")


@dataclass(frozen=True, kw_only=True)
class VariantResults:
    """Every array has one entry per finished run, in seed order."""

    job: Job
    variant: Variant
    counts: RunCounts
    criterion: SuccessCriterion
    seeds: IntArray
    outcome_counts: Counter[str]
    architecture_counts: Counter[str]
    metrics: dict[str, FloatArray]  # of the final networks; an undefined error is inf
    costs: dict[str, FloatArray]  # until the criterion is first met, or of the whole run if it never is
    success: BoolArray  # with no goal: whether the run is within the criterion's max_parameters
    test_mse: FloatArray | None = None  # in the targets' units; NaN if undefined

    @property
    def run_count(self) -> int:
        """The number of runs, finished or not. Under a stopping rule it can be below `job.seeds`."""
        return self.counts.total

    @property
    def is_complete(self) -> bool:
        return len(self.seeds) == self.run_count > 0

    @property
    def prefix_length(self) -> int:
        """The number of consecutive finished runs from the job's first seed."""
        return count_consecutive_seeds(self.seeds, self.job.first_seed)

    def select_runs(self, mask: BoolArray) -> VariantResults:
        """Return these results with every array reduced to the runs where `mask` is true."""
        if mask.all():
            return self
        return replace(
            self,
            seeds=self.seeds[mask],
            metrics={name: values[mask] for name, values in self.metrics.items()},
            costs={name: values[mask] for name, values in self.costs.items()},
            test_mse=None if self.test_mse is None else self.test_mse[mask],
            success=self.success[mask],
        )


def count_consecutive_seeds(seeds: IntArray, first_seed: int) -> int:
    """Return the length of the longest prefix of the sorted `seeds` that counts up from `first_seed`."""
    return int(np.count_nonzero(seeds - first_seed == np.arange(len(seeds))))

"""Values that a method records while a run is replayed by `rasidnet trace`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

type TraceValue = float | int | str

# Samples are one iteration apart at first, and then this fraction of the iteration count apart, so a run of
# a million iterations has about 4,000.
SAMPLE_INTERVAL_FRACTION = 0.002
SAMPLE = "sample"  # the kind of record that is thinned


@dataclass
class TraceRecorder:
    """Collects records in order. Each has `iteration`, `kind` and the method's own values."""

    records: list[dict[str, TraceValue]] = field(default_factory=list)
    next_sample_iteration: int = 0

    def add_record(self, iteration: int, kind: str, values: Mapping[str, TraceValue]) -> None:
        """Append a record, unless it is a sample and the next one is not yet due."""
        values = {
            name: value.item() if isinstance(value, np.generic) else value for name, value in values.items()
        }
        if kind == SAMPLE:
            last = self.records[-1] if self.records else {}
            if last.get("kind") == SAMPLE and last["iteration"] == iteration:
                last.update(values)
                return
            if iteration < self.next_sample_iteration:
                return
            self.next_sample_iteration = iteration + math.ceil(iteration * SAMPLE_INTERVAL_FRACTION)
        self.records.append({"iteration": iteration, "kind": kind, **values})

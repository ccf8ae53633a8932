"""The record of one finished run, from which a model is built."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from rasidnet.engine.arrays import RecordArray
from rasidnet.engine.network import Network
from rasidnet.inference.decoding import to_logit_network
from rasidnet.inference.extrapolation import fit_trends
from rasidnet.inference.model_data import Member
from rasidnet.store.records import Job, Run, Variant
from rasidnet.tabular.encoding import Encoding
from rasidnet.tabular.splits import Split


@dataclass(frozen=True, kw_only=True)
class TrainedRun:
    job: Job = field(repr=False)
    variant: Variant = field(repr=False)
    run: Run
    network: Network = field(repr=False)
    encoding: Encoding = field(repr=False)
    history: RecordArray = field(repr=False)  # of dtype engine.history.POINT
    held_out_predictions: bytes | None = field(repr=False)  # as `RowPredictions.to_bytes` packs them
    is_selected_by_error: bool = field(repr=False)  # False if it was selected by seed
    get_split: Callable[[int], Split] = field(repr=False)  # loads a seed's rows on first use

    @functools.cached_property
    def member(self) -> Member:
        """A run of engine version 1 keeps its predictions, which are constant outside the clip range."""
        if self.job.engine_version < 2 or self.network.is_law:
            return Member(self.encoding, self.network)
        network = to_logit_network(self.network) if self.encoding.classes else self.network
        train = self.get_split(self.run.seed).train
        return Member(self.encoding, network, fit_trends(network, self.encoding, train))

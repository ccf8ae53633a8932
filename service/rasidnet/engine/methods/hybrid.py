"""`hybrid`: networks of product and tanh units from several stages, blended by cross-validation."""

from rasidnet.engine.hybrid import config
from rasidnet.engine.hybrid.config import HybridSettings
from rasidnet.engine.hybrid.run import Run
from rasidnet.engine.hybrid.trainer import train_network
from rasidnet.engine.laws.stage import train_with_laws
from rasidnet.engine.method import Method
from rasidnet.engine.network import Network
from rasidnet.engine.task import Outcome
from rasidnet.engine.training import Training

__all__ = ["METHOD", "HybridSettings", "train"]


def train(training: Training, settings: HybridSettings) -> tuple[Network, Outcome]:
    """Train a network, and return it with the reason for stopping in case it misses the goal."""
    run = Run(training, settings, config.CONFIG)
    if settings.laws and settings.units != "sigmoid":
        network = train_with_laws(training, lambda: train_network(run), settings.effort)
    else:
        network = train_network(run)
    return network, Outcome.BUDGET if run.is_budget_exhausted else Outcome.STALLED


METHOD = Method(
    summary="product and tanh units, grown by Levenberg–Marquardt or boosted, blended by cross-validation",
    settings=HybridSettings,
    train=train,
    output_for_classes="sigmoid",
)

"""The network representation: a list of units, each of which may read any earlier signals.

Signals are numbered inputs first, then units in order; the last units are the outputs. A unit lists its
sources, so fan-in may be sparse and connections may skip layers.
"""

import hashlib
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray

LINEAR = 0  # Σ w h + θ, eq. 2
SIGMOID = 1  # 1 / (1 + exp(−(Σ w h + θ)))
TANH = 2  # tanh(Σ w h + θ)
PRODUCT = 3  # z ∏(h − w) + θ, eq. 3
BARE_PRODUCT = 4  # ∏(h − w): used where z and θ would be redundant with the consumer's weights
TANH_PRODUCT = 5  # tanh(z ∏(h − w) + θ)
# For outputs only: Σ w h + θ is a logit, and the outputs are the softmax of all logits, or the logistic
# function of a single one. `engine.outputs` evaluates these units; the propagation kernels do not.
SOFTMAX = 6
# The remaining kinds occur only in law networks, which `engine.laws` evaluates. docs/laws.md defines them.
POWER = 7  # ∏ h^w, a multiplication unit with exponents
EXP = 8  # exp(Σ w h + θ)
LOG = 9  # log |Σ w h + θ|
SINE = 10  # sin(Σ w h + θ)
LAW_OUTPUT = 11  # Σ w h + θ; marks a network whose inputs and outputs are in the user's units
ARCSINE = 12  # asin(Σ w h + θ), with the argument clipped to [−1, 1]
ZERO_SUBSTITUTE = 1e-30  # replaces a divisor or an argument of log that is exactly 0

KIND_NAMES = (
    *("linear", "sigmoid", "tanh", "product", "bare_product", "tanh_product", "softmax"),
    *("power", "exp", "log", "sine", "law_output", "arcsine"),
)
# By kind: the number of weights (z, θ) after the connections' weights.
EXTRA_WEIGHT_COUNTS = (1, 1, 1, 2, 0, 2, 1, 0, 1, 1, 1, 1, 1)
PRODUCT_KINDS = (PRODUCT, BARE_PRODUCT, TANH_PRODUCT)
LAW_HIDDEN_KINDS = (LINEAR, TANH, POWER, EXP, LOG, SINE, ARCSINE)
NO_SOURCE = -1


@dataclass(slots=True)
class Unit:
    """The mutable form of one unit."""

    kind: int
    sources: list[int]
    weights: list[float]  # one per source, then z and θ if the kind has them

    def connect(self, source: int, weight: float) -> None:
        """Add a connection from the signal `source`."""
        self.weights.insert(len(self.sources), weight)
        self.sources.append(source)


class Network(NamedTuple):
    """A network packed into the arrays that kernels read."""

    inputs: int
    outputs: int
    kinds: IntArray  # (units,)
    starts: IntArray  # (units + 1,) unit u owns weights[starts[u]:starts[u + 1]]
    sources: IntArray  # (parameters,) the signal that each weight applies to; NO_SOURCE for z and θ
    weights: FloatArray  # (parameters,)

    @property
    def parameters(self) -> int:
        """The number of weights."""
        return len(self.weights)

    @property
    def hidden(self) -> int:
        """The number of hidden units."""
        return len(self.kinds) - self.outputs

    @property
    def product_units(self) -> int:
        """The number of multiplication units."""
        kinds: list[int] = self.kinds.tolist()
        return sum(map(kinds.count, (*PRODUCT_KINDS, POWER)))

    @property
    def outputs_probabilities(self) -> bool:
        """Whether the outputs are class probabilities that need no calibration."""
        return self.kinds.item(-1) == SOFTMAX

    @property
    def is_law(self) -> bool:
        """Whether this is a law network, which reads unscaled inputs and outputs unscaled targets."""
        return self.kinds.item(-1) == LAW_OUTPUT

    def with_weights(self, weights: FloatArray) -> Network:
        """Return a network with the same topology and the given `weights`, which are not copied."""
        return Network(self.inputs, self.outputs, self.kinds, self.starts, self.sources, weights)

    def units(self) -> list[Unit]:
        """Return a mutable copy of the units, which `assemble` packs again."""
        starts, sources, weights = self.starts.tolist(), self.sources.tolist(), self.weights.tolist()
        return [
            Unit(kind, sources[start : end - EXTRA_WEIGHT_COUNTS[kind]], weights[start:end])
            for kind, start, end in zip(self.kinds.tolist(), starts, starts[1:], strict=False)
        ]

    def compute_depths(self) -> list[int]:
        """Return each hidden unit's layer: the length of the longest path to it from an input."""
        starts, sources = self.starts.tolist(), self.sources.tolist()
        depth = [0] * (self.inputs + self.hidden + 1)  # NO_SOURCE indexes the extra last entry
        for index in range(self.hidden):
            depth[self.inputs + index] = 1 + max(
                [0] + [depth[s] for s in sources[starts[index] : starts[index + 1]]]
            )
        return depth[self.inputs : -1]

    def format_architecture(self) -> str:
        """Return the layer widths in the paper's notation, such as 2:6:2:1."""
        depths = self.compute_depths()
        widths = [depths.count(depth) for depth in range(1, max(depths, default=0) + 1)]
        return ":".join(map(str, [self.inputs, *widths, self.outputs]))

    def to_bytes(self) -> bytes:
        """Serialise as little-endian int32 sizes, kinds, starts and sources, then float64 weights."""
        sizes = (self.inputs, self.outputs, len(self.kinds), len(self.weights))
        topology = (*sizes, *self.kinds.tolist(), *self.starts.tolist(), *self.sources.tolist())
        return struct.pack(f"<{len(topology)}i{len(self.weights)}d", *topology, *self.weights.tolist())


def compute_fingerprint(packed: bytes) -> str:
    """Hash the result of `Network.to_bytes`, which covers the topology and every bit of the weights."""
    return hashlib.sha256(packed).hexdigest()[:16]


def from_bytes(packed: bytes) -> Network:
    """Deserialise the result of `Network.to_bytes`."""
    inputs, outputs, units, parameters = np.frombuffer(packed, "<i4", 4).tolist()
    topology = np.frombuffer(packed, "<i4", 2 * units + 1 + parameters, offset=16).astype(np.int64)
    weights = np.frombuffer(packed, "<f8", offset=len(packed) - 8 * parameters).astype(np.float64)
    kinds, starts, sources = np.split(topology, [units, 2 * units + 1])
    return Network(inputs, outputs, kinds, starts, sources, weights)


def assemble(inputs: int, outputs: int, units: Sequence[Unit]) -> Network:
    """Validate units and pack them into a network. Kernels do not check bounds.

    Args:
        inputs: The number of inputs.
        outputs: The number of outputs.
        units: The hidden units in evaluation order, then the output units.

    Returns:
        The packed network.

    Raises:
        ValueError: If a unit has an invalid source or the wrong number of weights.
    """
    if not 0 < outputs <= len(units):
        raise ValueError(f"outputs must be between 1 and the number of units ({len(units)}), got {outputs}")
    starts = [0]
    sources: list[int] = []
    weights: list[float] = []
    for index, unit in enumerate(units):
        signal_count = inputs + min(index, len(units) - outputs)
        if unit.sources and not 0 <= min(unit.sources) <= max(unit.sources) < signal_count:
            raise ValueError(
                f"unit {index + 1}: sources must be inputs or earlier hidden units (< {signal_count}), "
                f"got {unit.sources}"
            )
        sources += unit.sources + [NO_SOURCE] * EXTRA_WEIGHT_COUNTS[unit.kind]
        weights += unit.weights
        if len(weights) != len(sources):
            raise ValueError(
                f"unit {index + 1}: expected {len(sources) - starts[-1]} weights, got {len(unit.weights)}"
            )
        starts.append(len(weights))
    return Network(
        inputs,
        outputs,
        np.array([unit.kind for unit in units], np.int64),
        np.array(starts, np.int64),
        np.array(sources, np.int64),
        np.array(weights, np.float64),
    )


def insert_unit(units: list[Unit], inputs: int, position: int, unit: Unit) -> int:
    """Insert `unit` at `position`, renumber the later signals, and return the new unit's signal index."""
    signal = inputs + position
    for later_unit in units[position:]:
        later_unit.sources = [source + (source >= signal) for source in later_unit.sources]
    units.insert(position, unit)
    return signal

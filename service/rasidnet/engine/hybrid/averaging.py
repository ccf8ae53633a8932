"""Merges several networks into one."""

from collections.abc import Sequence

import numpy as np

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.network import NO_SOURCE, Network


def append_outputs(hidden: Network, kind: int, signals: IntArray, weights: FloatArray) -> Network:
    """Return the units of `hidden`, followed by output units of `kind`.

    Args:
        hidden: A network without outputs.
        kind: The kind of the output units.
        signals: The signals that the outputs may read.
        weights: Shape (outputs, signals + 1), with the biases last. A weight of 0 makes no connection.
    """
    is_kept = weights != 0.0
    is_kept[:, -1] = True
    return Network(
        hidden.inputs,
        len(weights),
        np.concatenate((hidden.kinds, np.full(len(weights), kind))),
        np.concatenate((hidden.starts, hidden.starts[-1] + is_kept.sum(axis=1).cumsum())),
        np.concatenate((hidden.sources, np.append(signals, NO_SOURCE)[is_kept.nonzero()[1]])),
        np.concatenate((hidden.weights, weights[is_kept])),
    )


def combine_networks(members: Sequence[Network], coefficients: Sequence[float]) -> Network:
    """Return a network whose output units' sums are the linear combination of those of `members`."""
    inputs, outputs = members[0].inputs, members[0].outputs
    signal_count = inputs + sum(member.hidden for member in members)
    output_weights = np.zeros((outputs, signal_count + 1))  # NO_SOURCE indexes the biases
    parts, offset = [], 0
    for member, coefficient in zip(members, coefficients, strict=True):
        count, sizes = member.hidden, np.diff(member.starts)
        end, sources = member.starts[count], member.sources + offset * (member.sources >= inputs)
        index = np.arange(outputs).repeat(sizes[count:]), sources[end:]
        np.add.at(output_weights, index, coefficient * member.weights[end:])
        parts.append((member.kinds[:count], sizes[:count], sources[:end], member.weights[:end]))
        offset += count
    kinds, sizes, sources, weights = map(np.concatenate, zip(*parts, strict=True))
    hidden = Network(inputs, 0, kinds, np.append(0, sizes.cumsum()), sources, weights)
    return append_outputs(hidden, members[0].kinds[-1], np.arange(signal_count), output_weights)

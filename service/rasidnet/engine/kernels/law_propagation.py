"""Forward and backward passes of a law network, whose units docs/laws.md defines.

These are separate from `kernels.propagation`, so that only a run that searches for a law compiles them.
"""

import math

import numpy as np

from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.kernels.jit import jit_callable, jit_inline, jit_kernel
from rasidnet.engine.kernels.law_functions import asin, compute_log_magnitude, replace_zero, sin
from rasidnet.engine.kernels.simd import (
    VECTOR_WIDTH,
    allocate_aligned,
    broadcast,
    load,
    select_if_less,
    store,
)
from rasidnet.engine.kernels.transcendental import exp, tanh
from rasidnet.engine.network import ARCSINE, EXP, LOG, POWER, SINE, TANH, Network

MAX_INTEGER_EXPONENT = 16  # up to this, a power is computed by repeated multiplication


@jit_callable
def store_log_magnitude(h: FloatArray, signal: int, auxiliary: FloatArray) -> None:
    store(auxiliary, signal, compute_log_magnitude(load(h, signal)))


@jit_callable
def propagate_law_forward(network: Network, w: FloatArray, h: FloatArray, auxiliary: FloatArray) -> None:
    """Compute every unit's value on one tile, with the weights `w`.

    Args:
        network: The structure.
        w: (parameters,)
        h: (signals, VECTOR_WIDTH), with the inputs filled in.
        auxiliary: (2 × signals, VECTOR_WIDTH). Row s is log |h[s]|: the caller fills in the inputs', and
            this function those that it needs. Row signals + s receives the weighted sum of unit s.
    """
    for u in range(len(network.kinds)):
        kind, start, end = network.kinds[u], network.starts[u], network.starts[u + 1]
        if kind == POWER:
            value, divisor, exponent_sum = broadcast(1.0), broadcast(1.0), broadcast(0.0)
            has_fraction = has_divisor = False
            for p in range(start, end):
                source, exponent = network.sources[np.uint64(p)], w[np.uint64(p)]
                base = load(h, source)
                if abs(exponent) <= MAX_INTEGER_EXPONENT and exponent == int(exponent):
                    for _ in range(int(exponent)):
                        value = value * base
                    for _ in range(-int(exponent)):
                        divisor, has_divisor = divisor * replace_zero(base), True
                else:
                    if source >= network.inputs:
                        store_log_magnitude(h, source, auxiliary)
                    exponent_sum, has_fraction = exponent_sum + load(auxiliary, source) * exponent, True
                    sign_of_zero = 1.0 if exponent < 0.0 else 0.0
                    sign_of_negative = 1.0 if 0.5 * exponent == np.floor(0.5 * exponent) else -1.0
                    value = value * select_if_less(
                        base, 0.0, sign_of_negative, select_if_less(0.0, base, 1.0, sign_of_zero)
                    )
            if has_divisor:
                value = value / divisor
            if has_fraction:
                value = value * exp(exponent_sum)
        else:
            value = broadcast(w[np.uint64(end - 1)])
            for p in range(start, end - 1):
                value = value + load(h, network.sources[np.uint64(p)]) * w[np.uint64(p)]
            store(auxiliary, len(h) + network.inputs + u, value)
            if kind == EXP:
                value = exp(value)
            elif kind == LOG:
                value = compute_log_magnitude(value)
            elif kind == SINE:
                value = sin(value)
            elif kind == TANH:
                value = tanh(value)
            elif kind == ARCSINE:
                value = asin(value)
        store(h, network.inputs + u, value)


@jit_inline
def propagate_law_backward(
    network: Network, w: FloatArray, h: FloatArray, auxiliary: FloatArray, delta: FloatArray, out: FloatArray
) -> None:
    """After `propagate_law_forward`, write the derivative by each weight to its row of `out`.

    The network must be a tree: each unit is read once. The last row of `delta` is the output's derivative.
    """
    for u in range(len(network.kinds) - 1, -1, -1):
        kind, start, end = network.kinds[u], network.starts[u], network.starts[u + 1]
        signal = network.inputs + u
        derivative, value = load(delta, signal), load(h, signal)
        if kind == POWER:
            derivative = derivative * value
            for p in range(start, end):
                source = network.sources[np.uint64(p)]
                if source >= network.inputs:
                    store_log_magnitude(h, source, auxiliary)
                    store(delta, source, derivative * w[np.uint64(p)] / replace_zero(load(h, source)))
                store(out, p, derivative * load(auxiliary, source))
        else:
            if kind == EXP:
                derivative = derivative * value
            elif kind == LOG:
                derivative = derivative / replace_zero(load(auxiliary, len(h) + signal))
            elif kind in (SINE, ARCSINE):  # one branch, so that the series is compiled once
                argument = load(auxiliary, len(h) + signal)
                cosine = sin((argument if kind == SINE else value) + 0.5 * math.pi)
                if kind == ARCSINE:
                    cosine = select_if_less(argument * argument, 1.0, 1.0 / replace_zero(cosine), 0.0)
                derivative = derivative * cosine
            elif kind == TANH:
                derivative = derivative * (1.0 - value * value)
            store(out, end - 1, derivative)
            for p in range(start, end - 1):
                source = network.sources[np.uint64(p)]
                store(out, p, derivative * load(h, source))
                if source >= network.inputs:
                    store(delta, source, derivative * w[np.uint64(p)])


@jit_kernel
def compute_law_activations(network: Network, x: FloatArray, first_signal: int) -> FloatArray:
    """Return signals `first_signal` onwards on the tiles `x`, as (signals, tiles × VECTOR_WIDTH)."""
    signal_count = network.inputs + len(network.kinds)
    h, auxiliary = allocate_aligned(signal_count), allocate_aligned(2 * signal_count)
    out = np.empty((signal_count - first_signal, len(x), VECTOR_WIDTH))
    for tile in range(len(x)):
        for i in range(network.inputs):
            store(h, i, load(x, (tile, i)))
            store_log_magnitude(h, i, auxiliary)
        propagate_law_forward(network, network.weights, h, auxiliary)
        for signal in range(first_signal, signal_count):
            store(out, (signal - first_signal, tile), load(h, signal))
    return out.reshape(signal_count - first_signal, len(x) * VECTOR_WIDTH)

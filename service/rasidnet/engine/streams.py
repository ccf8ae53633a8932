"""Seeded random numbers that do not depend on the NumPy version.

A stream is the 64-bit state of SplitMix64 (Steele, Lea and Flood, 2014). Its nth output depends on n
alone, so a block of draws vectorises, and starting a stream costs one hash.
"""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rasidnet.engine.arrays import FloatArray, IntArray
from rasidnet.engine.elementary import cos_turns, log
from rasidnet.engine.kernels.jit import jit_callable, jit_inline

type Stream = NDArray[np.uint64]  # (1,)

GAMMA = np.uint64(0x9E3779B97F4A7C15)


def stream(seed: int, purpose: str) -> Stream:
    """Create the stream for `seed` and `purpose`. Streams with different purposes are independent."""
    digest = hashlib.blake2b(f"{purpose}:{seed}".encode(), digest_size=8).digest()
    return np.array([int.from_bytes(digest, "little")], np.uint64)


@jit_inline
def hash_splitmix64(bits: Any) -> Any:
    """SplitMix64's output function, on one uint64 or an array of them."""
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@jit_inline
def _to_unit_interval(state: Any) -> Any:
    """Map a state to u in the open interval (0, 1), so that log(u) and log(1 − u) are finite."""
    return ((hash_splitmix64(state) >> np.uint64(12)) + 0.5) * (1.0 / 4503599627370496.0)


@jit_callable
def draw_into(rng: Stream, out: FloatArray) -> None:
    """Fill `out` with uniform draws from (0, 1), in a kernel."""
    state = rng[0]
    for i in range(len(out)):
        state += GAMMA
        out[i] = _to_unit_interval(state)
    rng[0] = state


@jit_inline
def draw_float32_pairs(rng: Stream, out: NDArray[np.uint64]) -> None:
    """Fill each element of `out` with the bit patterns of two float32 uniform draws from [1, 2)."""
    state = rng[0]
    for i in range(len(out)):
        state += GAMMA
        out[i] = hash_splitmix64(state) & np.uint64(0x007FFFFF007FFFFF) | np.uint64(0x3F8000003F800000)
    rng[0] = state


@jit_inline
def draw(rng: Stream) -> float:
    """Return one uniform draw from (0, 1), in a kernel."""
    rng[0] += GAMMA
    return _to_unit_interval(rng[0])  # type: ignore[no-any-return]


def uniform(rng: Stream, count: int, low: float = 0.0, high: float = 1.0) -> FloatArray:
    """Return `count` uniform draws between `low` and `high`, from the same sequence as `draw_into`."""
    states = rng + GAMMA * np.arange(count + 1, dtype=np.uint64)
    rng[0] = states[-1]
    values: FloatArray = low + (high - low) * _to_unit_interval(states[1:])
    return values


def normal(rng: Stream, count: int) -> FloatArray:
    """Return `count` standard normal draws, by the Box–Muller transform."""
    radius: FloatArray = np.sqrt(-2.0 * log(uniform(rng, count)))
    return radius * cos_turns(uniform(rng, count))


def permutation(rng: Stream, count: int) -> IntArray:
    """Return a random permutation of the integers from 0 to `count` − 1."""
    return np.argsort(uniform(rng, count), kind="stable")

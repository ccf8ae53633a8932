"""Decorators that compile the engine's functions.

None of them enables `fastmath`: it would let LLVM reorder sums and fuse multiplications differently on
each CPU.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba.extending import register_jitable

from rasidnet.engine.kernels.cache import KernelCache
from rasidnet.engine.kernels.compilation import compile_once
from rasidnet.engine.kernels.helper_pipeline import HelperPipeline

INLINE_OPTIONS = {
    "pipeline_class": HelperPipeline,
    "error_model": "numpy",
    "_nrt": False,
    "forceinline": True,
}

# A NamedTuple converted with `tuple`. Numba takes a microsecond longer to dispatch on each named tuple, so
# the kernels that every run calls take plain ones and rebuild them.
type Fields = tuple[Any, ...]

# Wraps a constant argument: Numba would otherwise compile the callee again for that literal value.
as_int64: Callable[[int], int] = np.int64  # type: ignore[assignment]


def jit_kernel[F: Callable[..., Any]](function: F) -> F:
    """Compile an entry point from Python. It is cached on disk and releases the GIL."""
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    dispatcher._cache = KernelCache(function)
    dispatcher.compile = functools.partial(compile_once, function.__name__, dispatcher.compile)
    return cast(F, dispatcher)


def jit_callable[F: Callable[..., Any]](function: F) -> F:
    """Compile `function` when a kernel calls it. A call from Python runs it as plain NumPy.

    It must not allocate arrays, because reference counting is disabled for speed.
    """
    return cast(F, register_jitable(error_model="numpy", _nrt=False, pipeline_class=HelperPipeline)(function))


def jit_inline[F: Callable[..., Any]](function: F) -> F:
    """Like `jit_callable`, but always inlined, so that vectors stay in registers."""
    return cast(F, register_jitable(**INLINE_OPTIONS)(function))

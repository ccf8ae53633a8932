"""Compilation on first call: logged, serialised across processes, and excluded from a run's CPU time."""

import contextlib
import functools
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy.ma  # noqa: F401 (Numba would import it while typing a first run's arguments, on that run's clock)
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock

from rasidnet.engine.kernels.cache import KernelCache, get_cache_directory

_LOCK_TIMEOUT_SECONDS = 180.0  # the holder may be suspended

log = logging.getLogger(__name__)


class _CompileTimer(threading.local):
    seconds = 0.0


_compile_timer = _CompileTimer()
_pending_signatures: list[Any] = []


def get_cpu_seconds() -> float:
    """Return this thread's CPU time, excluding the time spent compiling or loading kernels."""
    return time.thread_time() - _compile_timer.seconds


def is_compiling() -> bool:
    """Return whether any thread is compiling or loading a kernel, or waiting for another process to."""
    return bool(_pending_signatures)


class _CacheMissError(Exception):
    pass


class _CacheMissListener(event.Listener):  # type: ignore[misc]
    """Numba starts this event only after it has looked in its cache."""

    def on_start(self, compile_event: Any) -> None:
        raise _CacheMissError

    def on_end(self, compile_event: Any) -> None:
        pass


@functools.cache
def _warn_compiling_once() -> None:
    log.warning("Compiling kernels for this machine. Each is compiled once; this takes up to half a minute.")


@contextlib.contextmanager
def _hold_compile_lock(name: str) -> Iterator[None]:
    """Let one process at a time compile the kernel `name`. This only saves CPU time, so it is optional."""
    import filelock

    with contextlib.ExitStack() as stack:
        if KernelCache.is_writable:
            # `flock` fails on many network file systems, and `filelock.Timeout` is an `OSError`.
            with contextlib.suppress(OSError, NotImplementedError):
                lock = filelock.FileLock(
                    get_cache_directory() / f"{name}.lock", is_singleton=True, timeout=_LOCK_TIMEOUT_SECONDS
                )
                stack.enter_context(lock)
        yield


def compile_once(name: str, compile_signature: Callable[[Any], Any], signature: Any) -> Any:
    """Replace a dispatcher's `compile`. A process that waited for the lock loads the cached kernel."""
    started = get_cpu_seconds()
    with global_compiler_lock:
        _pending_signatures.append(signature)
        try:
            with (
                contextlib.suppress(_CacheMissError),
                event.install_listener("numba:compile", _CacheMissListener()),
            ):
                return compile_signature(signature)
            _warn_compiling_once()
            with _hold_compile_lock(name):
                return compile_signature(signature)
        finally:
            _pending_signatures.pop()
            _compile_timer.seconds += get_cpu_seconds() - started


@functools.cache
def start_precompilation(module: str) -> None:
    """Run `module` in a second process, which compiles kernels that this one will need later.

    A marker file limits this to once per cache directory. If it fails, kernels compile when called.
    """
    if numba.config.DISABLE_JIT or os.process_cpu_count() == 1:
        return
    with contextlib.suppress(OSError):
        get_cache_directory().mkdir(parents=True, exist_ok=True)
        (get_cache_directory() / f"{module}.started").touch(exist_ok=False)
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        threading.Thread(target=process.wait, daemon=True).start()

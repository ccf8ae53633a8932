"""Shares query results between open pages, and bounds the time that is spent on refreshing them."""

import threading
import time
import traceback
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import Future, wait
from dataclasses import dataclass
from functools import partial
from typing import Any

MAX_ENTRY_COUNT = 128
ERROR_AGE_LIMITS = (1.0, 5.0)
# A value that took t seconds is reused for 200 t, within its age limits, so it takes 0.5% of a core.
REFRESH_INTERVAL_PER_SECOND = 200.0


@dataclass
class _Entry:
    version: Hashable
    current: Future[Any]
    previous: Future[Any] | None = None  # the last completed computation, served while `current` runs
    expires_at: float = float("inf")


class ResultCache:
    """A least-recently-used cache that computes each value once, in a background thread."""

    def __init__(self, thread_count: int) -> None:
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._lock = threading.Lock()
        self._thread_slots = threading.Semaphore(thread_count)

    def get_future[T](
        self,
        key: Hashable,
        compute: Callable[[], T],
        *,
        version: Hashable = None,
        age_limits: tuple[float, float],
        timeout: float | None = None,
    ) -> Future[T]:
        """Return the newest completed computation for `key`, or the first one while it is still running.

        Args:
            key: Identifies the value.
            compute: Computes it. An exception is cached too, but only for `ERROR_AGE_LIMITS`.
            version: When it changes, the cached value is discarded at once.
            age_limits: The minimum and the maximum time for which a value is reused, in seconds.
            timeout: How long to wait for a running computation, in seconds.
        """
        with self._lock:
            entry = self._entries.pop(key, None)
            if entry is None or entry.version != version:
                entry = self._start_computation(_Entry(version, Future()), compute, age_limits)
            elif entry.expires_at <= time.monotonic():
                previous = None if entry.current.exception() else entry.current
                entry = self._start_computation(_Entry(version, Future(), previous), compute, age_limits)
            self._entries[key] = entry
            if len(self._entries) > MAX_ENTRY_COUNT:
                self._entries.popitem(last=False)
        wait([entry.current], timeout)
        with self._lock:
            return entry.current if entry.current.done() else entry.previous or entry.current

    def _start_computation(
        self, entry: _Entry, compute: Callable[[], Any], age_limits: tuple[float, float]
    ) -> _Entry:
        def run_computation() -> None:
            with self._thread_slots:
                start_time = time.monotonic()
                try:
                    set_outcome, (min_age, max_age) = partial(entry.current.set_result, compute()), age_limits
                except Exception as error:
                    traceback.clear_frames(error.__traceback__)  # their variables may hold a job's data
                    set_outcome, (min_age, max_age) = (
                        partial(entry.current.set_exception, error),
                        ERROR_AGE_LIMITS,
                    )
            age = REFRESH_INTERVAL_PER_SECOND * (time.monotonic() - start_time)
            with self._lock:
                entry.expires_at = time.monotonic() + min(max(min_age, age), max_age)
                set_outcome()
                entry.previous = None

        # A daemon thread, unlike an executor's, does not delay the server's exit.
        threading.Thread(target=run_computation, daemon=True).start()
        return entry

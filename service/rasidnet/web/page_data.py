"""What the pages read from `Client`, cached so that many open pages cost little more than one."""

import gc
import math
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import TYPE_CHECKING, NamedTuple

from rasidnet.client import Client
from rasidnet.errors import RasidnetError, Unavailable
from rasidnet.web.cache import ResultCache

if TYPE_CHECKING:
    from rasidnet.cluster.status import JobStatus
    from rasidnet.reporting.figures.registry import RenderedChart

LIVE_AGE_LIMITS = (1.0, 5.0)  # seconds, for progress and health
UNFINISHED_AGE_LIMITS = (2.0, 300.0)  # for results of a job that is still running
FINISHED_AGE_LIMITS = (math.inf, math.inf)
SECTION_TIMEOUT_SECONDS = 0.15  # a section that takes longer arrives with a later refresh of the page
THREAD_COUNT = 4


class Section[T](NamedTuple):
    """Part of a page: its value, or the reason that it has none, or neither while it is being computed."""

    value: T | None = None
    error: str | None = None

    @property
    def is_pending(self) -> bool:
        return self.value is None and self.error is None


def _to_section[T](future: Future[T]) -> Section[T]:
    if not future.done():
        return Section()
    error = future.exception()
    if isinstance(error, RasidnetError) and not isinstance(error, Unavailable):
        return Section(error=str(error))
    return Section(future.result())


class PageData:
    """Separate caches keep progress from waiting for statistics, and statistics from waiting for figures."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._live_cache, self._result_cache = ResultCache(THREAD_COUNT), ResultCache(THREAD_COUNT)
        self._chart_cache = ResultCache(thread_count=1)  # Matplotlib's style is global

    def get_live_value[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a value that is at most a few seconds old."""
        return self._live_cache.get_future(key, compute, age_limits=LIVE_AGE_LIMITS).result()

    def get_constant_value[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return a value that never changes. An error is computed again."""
        return self._live_cache.get_future(key, compute, age_limits=FINISHED_AGE_LIMITS).result()

    def get_status(self, job: str) -> JobStatus:
        return self.get_live_value(("status", job), lambda: self.client.status(job))

    def get_section[T](
        self, statuses: Sequence[JobStatus], key: Hashable, compute: Callable[[], T]
    ) -> Section[T]:
        """Return a value that depends on the results of the jobs of `statuses`, if it is ready in time."""
        return _to_section(_get_future(self._result_cache, statuses, key, compute, SECTION_TIMEOUT_SECONDS))

    def get_charts(
        self,
        statuses: Sequence[JobStatus],
        seed: int | None = None,
        variant: str | None = None,
        timeout: float | None = 0.0,
    ) -> Section[list[RenderedChart]]:
        """Return the figures of the jobs or, with `seed`, of one run of the first job."""
        jobs = [status.job for status in statuses]

        def render_charts() -> list[RenderedChart]:
            client = self.client
            charts = (
                client.render_charts(*jobs)
                if seed is None
                else client.render_run_charts(jobs[0], seed, variant=variant)
            )
            gc.collect()  # figures are reference cycles, and old enough to survive the minor collections
            return charts

        return _to_section(_get_future(self._chart_cache, statuses, (seed, variant), render_charts, timeout))


def _get_future[T](
    cache: ResultCache,
    statuses: Sequence[JobStatus],
    key: Hashable,
    compute: Callable[[], T],
    timeout: float | None,
) -> Future[T]:
    """A change of state, or a first result, replaces the value at once; other progress does so eventually."""
    version = [(s.state, s.done, s.runs) if s.finished else (s.state, s.done > 0) for s in statuses]
    is_finished = all(status.finished for status in statuses)
    return cache.get_future(
        (key, *(status.job for status in statuses)),
        compute,
        version=tuple(version),
        age_limits=FINISHED_AGE_LIMITS if is_finished else UNFINISHED_AGE_LIMITS,
        timeout=timeout,
    )

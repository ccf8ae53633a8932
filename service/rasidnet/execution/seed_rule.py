"""How many seeds a variant gets when its job stops at a given interval width.

A variant's seeds are queued in stages. Each stage ends at the earliest seed at which the interval could be
narrow enough, so the result equals that of checking after every seed in order, and no run is wasted.
"""

import bisect
import functools

from rasidnet.analysis.criterion import SuccessCriterion
from rasidnet.analysis.sequential import is_precise_enough
from rasidnet.store.jobs import SeedRule
from rasidnet.store.records import Job


def compute_stage_end(width: float, success_count: int, run_count: int, max_run_count: int) -> int:
    """Return the least run count, from `run_count` to `max_run_count`, at which the variant could stop."""

    def could_stop(total: int) -> bool:
        # The interval is narrowest if the further runs all fail or all succeed.
        extremes = success_count, success_count + total - run_count
        return total > 0 and any(is_precise_enough(count, total, width) for count in extremes)

    if could_stop(run_count):
        return run_count
    return run_count + bisect.bisect_left(range(run_count, max_run_count), True, key=could_stop)


def compute_sufficient_seed_count(width: float, limit: int) -> int:
    """Return the least run count, up to `limit`, that reaches `width` at every success rate."""
    return 1 + bisect.bisect_left(range(1, limit), True, key=lambda n: is_precise_enough(n // 2, n, width))


def get_seed_rule(job: Job) -> SeedRule | None:
    """Return the rule that extends the variants of `job`, or None if all its seeds are queued at once."""
    if (width := job.spec.get("until_width")) is None:
        return None
    criterion = SuccessCriterion().resolve_for_job(job)
    return SeedRule(functools.partial(compute_stage_end, width), criterion.test_goal_mse)

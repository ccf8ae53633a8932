"""The expressions that the search may edit next, grouped by size."""

import math
from collections import Counter
from itertools import chain

from rasidnet.engine.laws.expression import Sum, compute_size
from rasidnet.engine.laws.mutations import Mutator
from rasidnet.engine.laws.rounding import Candidate

LEVEL_CAPACITY = 4  # candidates per size
MAX_SIZE = 10
MAX_CHILD_COUNT = 30  # a candidate is then removed, so that no good approximation dominates the search
SEED_PROBABILITY = 0.2  # of starting again from the monomial or the linear fit
DUPLICATE_TOLERANCE = 0.01  # two candidates of one size whose losses agree this closely are the same


class Population:
    """Keeps small expressions in play beside large ones, which fit better but are rarely the law."""

    def __init__(self, mutator: Mutator) -> None:
        self.seeds: list[Candidate] = []
        self._best_by_size: dict[int, Candidate] = {}
        self._record_holders: list[Candidate] = []
        self._mutator = mutator
        self._levels: dict[int, list[Candidate]] = {}
        self._child_counts: Counter[Sum] = Counter()

    def choose_parent(self) -> Candidate:
        """Draw a candidate, favouring small sizes and good scores."""
        sizes = sorted(size for size, level in self._levels.items() if level)
        draw = self._mutator.draw_number()
        if not sizes or self._mutator.draw_number() < SEED_PROBABILITY:
            return self.seeds[int(draw * draw * draw * len(self.seeds))]
        level = self._levels[sizes[int(draw * math.sqrt(draw) * len(sizes))]]
        draw = self._mutator.draw_number()
        parent = level[int(draw * draw * len(level))]
        self._child_counts[parent.root] += 1
        if self._child_counts[parent.root] >= MAX_CHILD_COUNT:
            level.remove(parent)
        return parent

    def list_candidates(self) -> list[Candidate]:
        """Return every candidate that was once the best of its size or is in play now, best first."""
        candidates = chain(self._record_holders, *self._levels.values())
        return sorted(
            {id(candidate): candidate for candidate in candidates}.values(),
            key=lambda candidate: candidate.score,
        )

    def get_admission_loss(self, size: int) -> float:
        """Return the loss below which an expression of `size` may be worth rounding and adding."""
        if size > MAX_SIZE:  # only if rounding may reveal a smaller law
            return 0.1 * min((candidate.loss for candidate in self._best_by_size.values()), default=math.inf)
        level = self._levels.get(size, [])
        return max(candidate.loss for candidate in level) if len(level) == LEVEL_CAPACITY else math.inf

    def add_candidate(self, candidate: Candidate) -> bool:
        """Return whether `candidate` is the best of its size so far."""
        size = compute_size(candidate.root)
        is_best = size not in self._best_by_size or candidate.score < self._best_by_size[size].score
        if is_best:
            self._best_by_size[size] = candidate
            self._record_holders.append(candidate)
        if size <= MAX_SIZE:
            self._add_to_level(self._levels.setdefault(size, []), candidate)
        return is_best

    def _add_to_level(self, level: list[Candidate], candidate: Candidate) -> None:
        for other in level:
            if abs(other.loss - candidate.loss) < DUPLICATE_TOLERANCE * other.loss:
                if other.cost <= candidate.cost:
                    return
                level.remove(other)
                break
        level.append(candidate)
        level.sort(key=lambda member: member.score)
        del level[LEVEL_CAPACITY:]

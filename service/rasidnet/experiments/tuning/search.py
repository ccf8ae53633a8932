"""Choosing each round's candidates and seed count, as a pure function of the earlier rounds' results.

The first rounds are a Sobol sample. Each refinement round is a batch of Thompson samples from the surrogate.
The most promising candidates are then raced: each race round drops the worse half. The winner is the
surrogate's optimum, which also uses the runs of its neighbours.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import qmc

from rasidnet.engine.arrays import FloatArray
from rasidnet.errors import InputError
from rasidnet.experiments.tuning.objectives import Objective, RoundResults
from rasidnet.experiments.tuning.search_space import Candidate, Dimension
from rasidnet.experiments.tuning.surrogate import Surrogate

# The fraction of the budget that each round may use. The candidates of a round share its few seeds, so many
# small rounds keep one lucky seed from misleading the search.
SAMPLE_FRACTIONS = (0.05,) * 4
REFINEMENT_FRACTIONS = (0.0625,) * 8
RACE_FRACTIONS = (0.1,) * 3
ROUND_FRACTIONS = SAMPLE_FRACTIONS + REFINEMENT_FRACTIONS + RACE_FRACTIONS
ROUND_COUNT = len(ROUND_FRACTIONS)
MAX_CANDIDATES = 200  # over all rounds; a larger budget buys more seeds, and the surrogate stays cheap
MIN_SEED_COUNT = 2  # the least that estimates the variance between runs
SOBOL_POINT_COUNT = 256
NEIGHBOUR_COUNT = 256
ELITE_COUNT = 8
NEIGHBOUR_SPREAD = 0.12  # in the unit cube
MIN_ELITE_DISTANCE = 0.1  # in some coordinate of the unit cube
CONFIRMATION_FRACTION = 0.2
MIN_CONFIRMATION_SEED_COUNT = 20


def split_budget(budget: int) -> tuple[int, int]:
    """Return the search's run count, and the seed count on which the winner and the defaults are compared."""
    seed_count = max(MIN_CONFIRMATION_SEED_COUNT, int(budget * CONFIRMATION_FRACTION / 2))
    return budget - 2 * seed_count, seed_count


@dataclass(frozen=True)
class RoundPlan:
    candidates: list[Candidate]
    seed_count: int


@dataclass(frozen=True)
class Search:
    dimensions: Sequence[Dimension]
    objective: Objective
    budget: int  # runs, over all rounds
    seed: int
    is_valid: Callable[[Candidate], bool]  # False for values that the method rejects in combination

    def _decode_points(self, points: FloatArray) -> list[Candidate]:
        """Return the distinct valid candidates at `points` of the unit cube."""
        candidates = (
            tuple(dimension.decode_position(x) for dimension, x in zip(self.dimensions, point, strict=True))
            for point in points.tolist()
        )
        return list(filter(self.is_valid, dict.fromkeys(candidates)))

    def _locate_candidates(self, candidates: Sequence[Candidate]) -> FloatArray:
        return np.array(
            [
                [d.locate_value(value) for d, value in zip(self.dimensions, row, strict=True)]
                for row in candidates
            ]
        )

    def _create_rng(self, round_index: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, round_index])

    def _select_elites(self, surrogate: Surrogate, rounds: Sequence[RoundResults]) -> list[Candidate]:
        """Return the best candidates of `rounds` that differ enough for a race to tell them apart."""
        tried = dict.fromkeys(candidate for results in rounds for candidate in results.candidates)
        ranking = _rank_candidates(surrogate, list(tried))
        points, indices = self._locate_candidates(ranking), [0]
        for index, point in enumerate(points):
            if np.abs(points[indices] - point).max(axis=1).min() >= MIN_ELITE_DISTANCE:
                indices.append(index)
        return [ranking[index] for index in indices[:ELITE_COUNT]]

    def _sample_space(self, rng: np.random.Generator) -> list[Candidate]:
        return self._decode_points(qmc.Sobol(len(self.dimensions), rng=rng).random(SOBOL_POINT_COUNT))

    def _sample_neighbours(self, elites: Sequence[Candidate], rng: np.random.Generator) -> list[Candidate]:
        points = rng.normal(rng.choice(self._locate_candidates(elites), NEIGHBOUR_COUNT), NEIGHBOUR_SPREAD)
        # Reflect at the bounds. Clipping would pile candidates up there, where the surrogate is least sure.
        return self._decode_points(np.abs(1 - np.abs(1 - points % 2)))

    def _select_candidates(self, rounds: Sequence[RoundResults], count: int) -> list[Candidate]:
        if len(rounds) < len(SAMPLE_FRACTIONS):
            if not (sample := self._sample_space(self._create_rng(0))):
                raise InputError("The method rejects every combination of the searched values. Change them.")
            start = sum(len(results.candidates) for results in rounds)
            return [sample[(start + index) % len(sample)] for index in range(min(count, len(sample)))]
        rng = self._create_rng(len(rounds))
        surrogate = Surrogate(self.dimensions, self.objective, rounds)
        remaining_round_count = ROUND_COUNT - len(rounds)
        if remaining_round_count < len(RACE_FRACTIONS):
            return _rank_candidates(surrogate, rounds[-1].candidates)[: 2**remaining_round_count]
        elites = self._select_elites(surrogate, rounds)
        if remaining_round_count == len(RACE_FRACTIONS):
            return elites[: min(count, 2**remaining_round_count)]
        pool = list(dict.fromkeys([*elites, *self._sample_neighbours(elites, rng), *self._sample_space(rng)]))
        winners: dict[int, None] = {}
        for draw in surrogate.sample_losses(pool, min(count, len(pool)), rng):
            draw[list(winners)] = np.inf
            winners[int(draw.argmin())] = None
        return [pool[index] for index in winners]

    def plan_round(self, rounds: Sequence[RoundResults]) -> RoundPlan:
        """Return the round that follows `rounds`, of which there are fewer than `ROUND_COUNT`."""
        run_count = round(self.budget * math.fsum(ROUND_FRACTIONS[: len(rounds) + 1]))
        run_count -= sum(results.success.size for results in rounds)
        min_seed_count = max(MIN_SEED_COUNT, math.ceil(self.budget / MAX_CANDIDATES))
        candidates = self._select_candidates(rounds, max(1, run_count // min_seed_count))
        return RoundPlan(candidates, max(1, run_count // len(candidates)))

    def conclude_search(self, rounds: Sequence[RoundResults]) -> tuple[Candidate, dict[str, float]]:
        """Return the surrogate's optimum near the best candidates, and the importance of each setting."""
        surrogate, rng = Surrogate(self.dimensions, self.objective, rounds), self._create_rng(len(rounds))
        elites = self._select_elites(surrogate, rounds)
        winner = _rank_candidates(surrogate, [*elites, *self._sample_neighbours(elites[:3], rng)])[0]
        return winner, surrogate.compute_importances(self._sample_space(self._create_rng(0)))


def _rank_candidates(surrogate: Surrogate, candidates: Sequence[Candidate]) -> list[Candidate]:
    """Return `candidates` by ascending loss, with a penalty on those that the surrogate is unsure of."""
    return [
        candidates[index] for index in np.argsort(surrogate.predict_upper_bounds(candidates), kind="stable")
    ]

"""The search for one target's law: edit a known expression, fit it, round it, and keep it if it is good."""

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.arrays import FloatArray
from rasidnet.engine.elementary import exp, log, mean, variance
from rasidnet.engine.laws.algebra import extract_common_powers, make_bases_positive, rescale_expression
from rasidnet.engine.laws.arguments import ArgumentPool
from rasidnet.engine.laws.composition import compose_expression
from rasidnet.engine.laws.expression import Sum, Term, build_network, compute_size
from rasidnet.engine.laws.fitter import Fitter, Round
from rasidnet.engine.laws.levenberg import Schedule
from rasidnet.engine.laws.mutations import InputDomains, Mutator
from rasidnet.engine.laws.openings import OPENING_RACE, iter_openings
from rasidnet.engine.laws.population import Population
from rasidnet.engine.laws.rounding import Candidate, Rounder, make_candidate
from rasidnet.engine.outputs import compute_activations

# During the search, a free weight must lower log(loss) by this much. It is far above the statistical price,
# because on exact data every further weight of an approximation is significant.
SEARCH_PRICE = 0.3
MIN_GAIN = 2.0  # a child that is no smaller than its parent must divide the loss by this
MAX_LOSS_RATIO = 30.0  # a smaller child may multiply it by this
# The starting points of one edit race through these rounds, with ever fewer survivors.
RACE = (
    OPENING_RACE[0],
    Round(6, Schedule(4, 0.01, 1e-2, False)),
    Round(2, Schedule(8, 0.01, 1e-3, False)),
    Round(1, Schedule(25, 0.02, 1e-5, False)),
)
COMPOSITION_PROBABILITY = 0.25  # of a step that applies a function to a known argument
MONOMIAL_PROBABILITY = 0.6  # that such a step starts from the monomial
SEED_COUNT = 2  # the first openings, the monomial and the linear form, can always be edited
MUTATION_WORK = 400_000  # see `fitter.CALL_WORK`
ROWS_PER_INPUT, MIN_ROWS, MAX_ROWS = 32, 128, 1024  # the sample that the search fits
MAX_FINAL_ROWS = 8192
FINALIST_COUNT, FINALIST_SCORE_MARGIN = 16, 2.0
ROUNDED_COEFFICIENT_COST = 0.8  # in ranking the finalists; a free one costs 1
FINAL_WORK = 1.5e8  # no further finalist is refitted after this
MAX_COST_PER_ROW = 0.5  # a longer inexact expression fits the noise, given how many were tried
NEARLY_EXACT_ARV = 1e-10  # as from values saved with five or six digits
EXACT_LOSS = 1e-22  # only the rounding error of double precision remains


def _normalise_row_weights(row_weights: FloatArray, y: FloatArray) -> FloatArray:
    """Scale `row_weights` so that errors of one size give a loss equal to the ARV."""
    return row_weights / math.sqrt(len(y) * (variance(y) or 1.0) * mean(row_weights * row_weights))


def _compute_typical_magnitude(column: FloatArray) -> float:
    return float(exp(mean(log(column)))) if column.min() > 0 else mean(np.abs(column)) or 1.0


class LawSearch:
    """A search that can be advanced step by step.

    Args:
        x: (rows, inputs) unscaled.
        y: (rows,) unscaled.
        row_weights: (rows,) in proportion to which each row's error counts.
        stream: The source of all random choices.
        max_parameters: A larger expression may be edited, but is never `best` or a finalist.
    """

    def __init__(
        self,
        x: FloatArray,
        y: FloatArray,
        row_weights: FloatArray,
        stream: streams.Stream,
        max_parameters: float = math.inf,
    ) -> None:
        self._max_parameters = max_parameters
        domains = InputDomains.from_rows(x)
        rows = streams.permutation(stream, len(y))[:MAX_FINAL_ROWS]
        self._x, self._y, self._row_weights = x[rows], y[rows], row_weights[rows]
        # With more weights than this, an expression could interpolate the rows by chance.
        self._max_free_count = len(np.unique(self._y)) // 2

        rows = rows[: min(max(MIN_ROWS, ROWS_PER_INPUT * x.shape[1]), MAX_ROWS)]
        self._input_scales = [
            1.0 if index in domains.indicators else _compute_typical_magnitude(column)
            for index, column in enumerate(x[rows].T)
        ]
        self._target_scale = mean(np.abs(y[rows])) or 1.0
        x, y = x[rows] / self._input_scales, y[rows] / self._target_scale
        # Damping the largest values keeps a few rows from deciding every fit.
        self.fitter = Fitter(x, y, _normalise_row_weights(row_weights[rows] / (1.0 + np.abs(y)), y))
        self._rounder = Rounder(self.fitter, SEARCH_PRICE)
        self._mutator = Mutator(stream, domains)
        self._population = Population(self._mutator)
        self._pool = ArgumentPool()
        self._openings = iter_openings(x, y, self.fitter, self._mutator, lambda: self.best.loss)
        self.best = make_candidate(Sum([]), math.inf, SEARCH_PRICE)
        self.lowest_loss = math.inf  # of any expression, whatever its size
        self.work_at_best = 0.0
        self.step_count = 0
        self.is_opening = True

    def _is_within_limit(self, candidate: Candidate) -> bool:
        if candidate.loss > NEARLY_EXACT_ARV and candidate.cost > MAX_COST_PER_ROW * len(self._y):
            return False
        limit = self._max_parameters
        return limit == math.inf or build_network([candidate.root], self._x.shape[1]).parameters <= limit

    def _round_and_add(self, root: Sum) -> Candidate:
        candidate = self._rounder.round_weights(root)
        free_count = sum(parameter.is_free for parameter in candidate.root.list_parameters())
        if not (candidate.root.terms and candidate.loss < math.inf and free_count <= self._max_free_count):
            return make_candidate(Sum([Term([], 1.0)]), math.inf, SEARCH_PRICE)
        if self._population.add_candidate(candidate) and not self.is_opening:
            self._pool.add_arguments(candidate.root)
        self.lowest_loss = min(self.lowest_loss, candidate.loss)
        if candidate.score < self.best.score and self._is_within_limit(candidate):
            if candidate.score < self.best.score - SEARCH_PRICE:
                self.work_at_best = self.fitter.work
            self.best = candidate
        return candidate

    def _draw_edit(self) -> tuple[Candidate, Sum]:
        """Return a parent and its edited copy."""
        mutator, population, arguments = self._mutator, self._population, self._pool.arguments
        if arguments and mutator.draw_number() < COMPOSITION_PROBABILITY:
            is_monomial = mutator.draw_number() < MONOMIAL_PROBABILITY
            parent = population.seeds[0] if is_monomial else population.choose_parent()
            return parent, compose_expression(mutator, parent.root, arguments)
        parent = population.choose_parent()
        return parent, mutator.mutate_expression(parent.root)

    def run_step(self) -> None:
        """Try the next opening, or else one edit."""
        self.step_count += 1
        root = next(self._openings, None)
        self.is_opening = root is not None
        if root is not None:
            self.fitter.fit_weights(root, OPENING_RACE)
            candidate = self._round_and_add(root)
            if self.step_count <= SEED_COUNT:
                self._population.seeds.append(candidate)
            return
        parent, root = self._draw_edit()
        self.fitter.work += MUTATION_WORK
        loss, size = self.fitter.fit_weights(root, RACE).loss, compute_size(root)
        ratio = MAX_LOSS_RATIO if size < compute_size(parent.root) else 1.0 / MIN_GAIN
        if loss < min(ratio * parent.loss, self._population.get_admission_loss(size)):
            self._round_and_add(root)

    def _unscale_expression(self, root: Sum) -> Sum:
        def is_negative(node: Sum) -> bool:
            network = build_network([node], self._x.shape[1])
            values = compute_activations(network, self.fitter.x, network.inputs + network.hidden)
            return 2 * int(np.count_nonzero(values < 0)) > values.size

        extract_common_powers(root)
        make_bases_positive(root, is_negative)
        rescale_expression(root, self._input_scales, self._target_scale)
        return root

    def iter_finalists(self) -> Iterator[Candidate]:
        """Refit and round the best expressions on all rows, in the user's units. The best is first."""
        row_count = len(self._y)
        fitter = Fitter(self._x, self._y, _normalise_row_weights(self._row_weights, self._y))
        # Twice the price of the Bayesian information criterion, since the structure was searched for too.
        price = min(SEARCH_PRICE, 2.0 * float(log(row_count + 0.0)) / row_count)
        rounder = Rounder(fitter, price, is_unscaled=True)
        finalists = []
        for candidate in islice(
            filter(self._is_within_limit, self._population.list_candidates()), FINALIST_COUNT
        ):
            if candidate.score > self.best.score + FINALIST_SCORE_MARGIN:
                break
            roots = [candidate.root.copy()]
            if candidate.loss > EXACT_LOSS:  # all rows may support other exponents than the sample did
                roots.append(candidate.root.copy())
                self._mutator.free_exponents(roots[-1], 1.0)
            finalists += [rounder.round_weights(self._unscale_expression(root)) for root in roots]
            if fitter.work > FINAL_WORK:
                break
        self.fitter.row_pass_count += fitter.row_pass_count

        def compute_rank(candidate: Candidate) -> float:
            """Noisy coefficients are often near simple values by chance, so those only break ties."""
            rounded_count = sum(not term.is_free for term in candidate.root.list_terms())
            return candidate.score + price * ROUNDED_COEFFICIENT_COST * rounded_count

        return map(rounder.shorten_decimals, sorted(finalists, key=compute_rank))

"""One search: grow, refit and prune a network until its score stops improving."""

import math

import numpy as np

from rasidnet.engine import streams
from rasidnet.engine.history import Event
from rasidnet.engine.hybrid import candidates
from rasidnet.engine.hybrid.config import GrowthConfig
from rasidnet.engine.hybrid.dataset import MIN_LOSS, compute_log
from rasidnet.engine.hybrid.fitting import Fit, Fitter
from rasidnet.engine.hybrid.forward_selection import GrowthStep, select_candidates
from rasidnet.engine.kernels.propagation import compute_activations
from rasidnet.engine.network import Network
from rasidnet.engine.optimisers.rasid_sampler import sample_asymmetric_laplace

_MIN_UNIT_SIZE = 3  # a tanh unit with one source, its bias and its outgoing connection


class StructureSearch:
    """Searches on the rows of `fitter`, with `growth` adapted to the settings and to the problem's size."""

    def __init__(self, fitter: Fitter, growth: GrowthConfig, rng: streams.Stream) -> None:
        self._fitter, self._growth, self._rng = fitter, growth, rng
        run = fitter.run
        settings, config, inputs = run.settings, run.config, run.training.inputs
        tanh_count, product_count = growth.tanh_count, growth.product_count
        if settings.units != "mixed":
            count = tanh_count + product_count
            tanh_count, product_count = (count, 0) if settings.units == "sigmoid" else (0, count)
        self._candidate_config = candidates.CandidateConfig(
            math.ceil(tanh_count * settings.candidates),
            math.ceil(product_count * settings.candidates),
            config.fan_in,
            config.max_degree,
            config.max_degree if fitter.is_regularised else config.max_degree**2,
            settings.deep and growth.is_deep,
            config.max_weight_norm,
        )
        connection_count = growth.connection_count and max(growth.connection_count, inputs)
        self._connection_count = math.ceil(connection_count * settings.candidates) * settings.connections
        self._input_price = 0.0
        if fitter.is_regularised:  # the best of many inputs is more often a chance effect
            self._input_price = growth.parameter_price * compute_log(
                max(1.0, inputs / config.free_input_count)
            )
        linear_size = (inputs + 1) * run.training.outputs
        self._max_parameters = min(run.max_parameters, growth.max_parameters + linear_size)
        budget = config.min_budget + config.budget_growth * len(fitter.dataset) * fitter.observation_count
        self._budget = budget * growth.budget_factor * settings.effort
        self._can_escape = settings.escape and not fitter.is_regularised
        self._damping = config.selection_damping
        self.is_budget_exhausted = False

    def _compute_price(self, fit: Fit, parameter_price: float) -> float:
        return parameter_price * fit.parameter_count + (
            self._input_price and self._input_price * fit.input_count
        )

    def compute_score(self, fit: Fit) -> float:
        return fit.deviance + self._compute_price(fit, self._growth.parameter_price)

    def find_best_fit(self, start: Fit) -> Fit:
        """Search from `start` until the target loss, a stall or the end of the budget."""
        fitter, growth = self._fitter, self._growth
        work_limit = fitter.objective.multiplication_count + self._budget
        min_progress = max(1.0, growth.tolerance / 2 * fitter.observation_count)
        best = fit = start
        reference_score = best_score = self.compute_score(start)
        stall_count = 0
        while fitter.target_loss < fit.loss < math.inf:
            # The first useful unit is the hardest to find, and steps are cheapest before it.
            is_unexplained = best.loss > fitter.run.config.unexplained_fraction * start.loss
            if stall_count >= growth.stall_limit * (2 if is_unexplained and not growth.is_greedy else 1):
                break
            self.is_budget_exhausted = fitter.objective.multiplication_count >= work_limit
            is_full = self._max_parameters - fit.parameter_count < _MIN_UNIT_SIZE
            if self.is_budget_exhausted or (is_full and stall_count and not self._can_escape):
                break
            if self._can_escape and stall_count and is_full:
                fit = self._prune_network(fit, stall_count)
            elif self._can_escape and stall_count % 2:
                fit = self._perturb_weights(fit, stall_count)
            fit = self._grow_network(fit)
            score = self.compute_score(fit)
            if score < best_score:
                best, best_score = fit, score
            if score < reference_score - min_progress:
                reference_score, stall_count = score, 0
            else:
                stall_count += 1
        return best

    def _refit_network(self, network: Network, previous: Fit, iteration_divisor: int = 1) -> Fit:
        rule = self._growth.iterations // iteration_divisor, self._growth.tolerance
        return self._fitter.fit_network(network, previous.loss, previous.decay, rule)

    def _propose_candidates(self, fit: Fit) -> candidates.Proposal:
        network, config = fit.network, self._candidate_config
        activations, favoured = compute_activations(network, self._fitter.sample.x, 0), network.sources
        if self._input_price:
            index = self._fitter.sample.find_curved_input(activations[-network.outputs :], self._rng)
            favoured = np.concatenate((favoured, np.full(1 + len(favoured) // 2, index)))
        proposal = candidates.propose_units(network, activations, favoured, config, self._rng)
        if not self._connection_count:
            return proposal
        units, sources = candidates.find_missing_connections(network, config.is_deep)
        if len(units) > self._connection_count:
            connected, is_new = candidates.insert_connections(network, units, sources)
            gradient = self._fitter.objective.compute_gradient(connected)[1][is_new]
            gains = np.square(gradient) / (fit.sensitivities[units] + MIN_LOSS)
            selected = np.sort(np.argsort(-gains, kind="stable")[: self._connection_count])
            units, sources = units[selected], sources[selected]
        units = units + (units >= network.hidden) * (config.tanh_count + config.product_count)
        return candidates.add_connections(proposal, units, sources)

    def _grow_network(self, fit: Fit) -> Fit:
        """Return the next network of the search, which is `fit` if the step failed."""
        fitter, growth, config = self._fitter, self._growth, self._fitter.run.config
        step = GrowthStep(
            1 if growth.is_greedy else max(config.min_step, int(config.step_fraction * fit.parameter_count)),
            self._max_parameters - fit.parameter_count,
            fit.decay,
            self._damping * fit.loss,
            fitter.target_loss,
            fit.noise * (1.0 + self._input_price),
            growth.product_priority,
        )
        trial = self._refit_network(
            select_candidates(fitter.objective, self._propose_candidates(fit), step), fit
        )
        # A higher loss means that the step left the region where the linear model holds.
        self._damping = config.selection_damping if trial.loss < fit.loss else math.sqrt(self._damping)
        is_valid = trial.loss * config.prune_ratio < fit.loss
        if trial.network.hidden > fit.network.hidden:
            fitter.run.record_event(Event.UNIT if is_valid else Event.UNIT_REJECTED, trial.network)
        if not is_valid:
            return fit
        if growth.is_greedy or trial.loss > config.prune_ratio * fit.loss:
            trial = self._prune_network(trial, 0)
        if growth.is_greedy and self.compute_score(trial) > self.compute_score(fit) + growth.parameter_price:
            return fit
        return trial

    def _prune_network(self, fit: Fit, min_count: int) -> Fit:
        """Remove the insignificant connections, and at least `min_count`."""
        if not self._fitter.run.settings.prune:
            return fit
        price = max(self._growth.parameter_price, 1.0)
        network = self._fitter.prune_network(fit, (price, self._input_price), min_count)
        if network.parameters == fit.parameter_count:
            return fit
        trial = self._refit_network(network, fit, 2)  # the remaining weights have already been adjusted
        saving = (
            math.inf if min_count else self._compute_price(fit, price) - self._compute_price(trial, price)
        )
        if not trial.deviance - fit.deviance < saving:
            return fit
        self._fitter.run.record_event(Event.PRUNED, network)
        return trial

    def _perturb_weights(self, fit: Fit, stall_count: int) -> Fit:
        """Apply RasID's diversification, a step from eq. 6 that grows with `stall_count`, and refit."""
        step = sample_asymmetric_laplace(streams.uniform(self._rng, fit.parameter_count), 0.5)
        weights = fit.network.weights + step * (self._fitter.run.config.perturbation * stall_count)
        trial = self._refit_network(fit.network.with_weights(weights), fit)
        if not trial.deviance < fit.deviance:
            return fit
        self._fitter.run.record_event(Event.ESCAPE, trial.network)
        return trial

"""The search of section 3.1, equation by equation."""

import numpy as np
import pytest
from scipy import stats

from rasidnet.engine import streams
from rasidnet.engine.network import LINEAR, PRODUCT, Unit, assemble
from rasidnet.engine.optimisers import rasid_sampler
from rasidnet.engine.optimisers.rasid import PAPER, Search
from rasidnet.engine.optimisers.rasid_sampler import INDEX, PHI
from rasidnet.engine.training import Training
from tests.engine import factories, reference_implementation

pytestmark = pytest.mark.filterwarnings("ignore:overflow encountered in scalar")  # SplitMix64 wraps round


@pytest.mark.parametrize(("q", "phi", "index"), [(0.5, 0.1, 3.0), (0.9, 1.0, 4.0), (0.03, 0.1, 100.0)])
def test_steps_follow_eqs_6_and_8(q, phi, index):
    state = rasid_sampler.create_state(32 * 500, PAPER)
    state.q[:], state.scalars[PHI], state.scalars[INDEX] = q, phi, index
    rasid_sampler.sample_step(state, PAPER, streams.stream(0, "search"))
    beta = 0.1 + (5000 - 0.1) * np.exp(-phi * index)

    def integral_of_eq_6(t):
        tail = np.exp(-beta * abs(t))
        return np.where(t <= 0, (1 - q) * tail, 1 - q * tail)

    assert stats.kstest(state.step.ravel(), integral_of_eq_6).pvalue > 0.01


@pytest.mark.parametrize("q", [0.0, 1.0])
def test_q_of_zero_or_one_gives_finite_steps_of_one_sign(q):
    steps = rasid_sampler.sample_asymmetric_laplace(np.array([2.0**-53, 0.5, 1 - 2.0**-53]), np.full(3, q))
    assert np.isfinite(steps).all()
    assert (np.sign(steps) == 2 * q - 1).all()


def test_eq_9_moves_q_only_after_a_success():
    state = rasid_sampler.create_state(3, PAPER)
    state.q[:] = 0.4
    state.gradient[0, :3] = 2, 0, -3
    rasid_sampler.update_state(state, PAPER, False)
    assert state.q[0, :3] == pytest.approx([0.4, 0.4, 0.4])
    rasid_sampler.update_state(state, PAPER, True)
    assert state.q[0, :3] == pytest.approx([0.95 * 0.4, 0.4, 0.95 * 0.4 + 0.05])


@pytest.mark.parametrize("use_gradient", [True, False])
@pytest.mark.parametrize("seed", range(3))
def test_q_follows_selected_branch_of_eq_9(seed, use_gradient):
    initial, x, y = reference_implementation.make_random_case(seed)
    training, search = (
        Training(factories.make_problem(x, y), seed),
        Search(PAPER._replace(use_gradient=use_gradient)),
    )
    network = initial.with_weights(initial.weights.copy())
    arv, state = search.initialise_state(training, network)
    q, successes = np.full(network.parameters, 0.5), 0
    for _ in range(30):
        before = network.weights.copy()
        arv = search.run_iterations(training, network, state, (1, arv, 0.0))
        if (network.weights != before).any():
            direction = (
                -reference_implementation.gradient(network, x, y)
                if use_gradient
                else network.weights - before
            )
            q, successes = np.where(direction == 0, q, 0.95 * q + 0.05 * (direction > 0)), successes + 1
    assert successes > 5
    np.testing.assert_allclose(state.sampler.q.ravel()[: len(q)], q, rtol=1e-5)
    assert arv == pytest.approx(reference_implementation.arv(network, x, y), rel=1e-5)
    assert training.build_result(network, None).evaluations == 1 + 30 + 2 * successes * use_gradient


def test_intensification_moves_phi_then_diversification_moves_i():
    low = 0.1 * 1.05 * 0.995**20
    constants = PAPER._replace(window=1, phi_min=low * 1.001, i_max=PAPER.i_0 + 5)
    state = rasid_sampler.create_state(1, constants)

    def apply_results(*successes):
        for success in successes:
            rasid_sampler.update_state(state, constants, success)
        return state.scalars[PHI], state.scalars[INDEX] - constants.i_0

    assert apply_results(True) == pytest.approx((0.1 * 1.05, 0))
    assert apply_results(*[False] * 20) == pytest.approx((low, 0))
    assert apply_results(False, False, True) == pytest.approx((low, 1.98))
    assert apply_results(False, False, False) == pytest.approx((low, 4.98))
    assert apply_results(False) == (0.1, 0)


def test_success_ratio_uses_moving_window():
    constants = PAPER._replace(window=4)
    state, phis = rasid_sampler.create_state(1, constants), []
    for success in True, True, True, False, False, False:
        rasid_sampler.update_state(state, constants, success)
        phis.append(state.scalars[PHI])
    assert np.divide(phis, [constants.phi_0, *phis[:-1]]) == pytest.approx([1.05, 1.05, 1.05, 1.05, 1, 0.995])


def test_diversification_escapes_local_minimum():
    """Two minima 0.5 apart; the search starts at the higher one."""

    def escapes_local_minimum(constants, seed):
        def compute_loss(w):
            return min(w * w, (w - 0.5) ** 2 - 0.02)

        state, rng, w = rasid_sampler.create_state(1, constants), streams.stream(seed, "search"), 0.0
        for _ in range(4000):
            rasid_sampler.sample_step(state, constants, rng)
            if compute_loss(w + state.step[0, 0]) < compute_loss(w):
                return True
            rasid_sampler.update_state(state, constants, False)
        return False

    assert all(escapes_local_minimum(PAPER._replace(phi_min=0.07), seed) for seed in range(4))
    assert not any(escapes_local_minimum(PAPER._replace(phi_min=1e-9), seed) for seed in range(4))


def test_result_does_not_depend_on_earlier_searches():
    network, x, y = reference_implementation.make_random_case(0)

    def search_weights(constants, seed):
        return Search(constants)(Training(factories.make_problem(x, y), seed), network, 300)[0].weights

    expected = search_weights(PAPER, 0)
    search_weights(PAPER._replace(rescale_every=50, phi_0=2.0, i_0=3.0), 1)
    np.testing.assert_array_equal(search_weights(PAPER, 0), expected)


def test_overflow_is_a_rejected_step():
    """Squaring ten times over: nearly every wide step overflows, to infinity or to NaN."""
    squares = [Unit(PRODUCT, [u, u], [0.0, 0.0, 0.5, 0.0]) for u in range(10)]
    network = assemble(1, 1, [*squares, Unit(LINEAR, [10, 9], [1.0, -1.0, 0.0])])
    x = np.linspace(-1, 1, 40)[:, None]
    training, wide = Training(factories.make_problem(x, x), 0), PAPER._replace(beta_min=0.1, beta_max=0.1)
    assert training.arv(network.with_weights(network.weights + 10)) == np.inf
    trained, arv = Search(wide)(training, network, 2000)
    assert training.iterations == 2000
    assert arv == training.arv(trained) <= training.arv(network)


@pytest.mark.parametrize("rescale_every", [0, 50])
def test_resumed_search_is_bit_identical(rescale_every):
    network, x, y = reference_implementation.make_random_case(4)
    constants = PAPER._replace(rescale_every=rescale_every)
    whole, _ = Search(constants)(Training(factories.make_problem(x, y), 0), network, 300)
    search, training, pieces = Search(constants), Training(factories.make_problem(x, y), 0), network
    for iterations in 1, 120, 179:
        pieces, _ = search(training, pieces, iterations)
    assert pieces.to_bytes() == whole.to_bytes() != network.to_bytes()


def test_sensitivity_scaling_handles_unequal_input_scales():
    x = np.random.default_rng(0).normal(size=(64, 2)) * [3000.0, 0.1]
    task, network = (
        factories.make_problem(x, x @ [[1 / 3000], [10.0]]),
        assemble(2, 1, [Unit(LINEAR, [0, 1], [0.0] * 3)]),
    )
    plain, scaled = (
        Search(PAPER._replace(rescale_every=n))(Training(task, 0), network, 2000)[1] for n in (0, 500)
    )
    assert scaled < 1e-4 < 1e-2 < plain


@pytest.mark.parametrize(
    ("offset", "goal"), [(0.0, 1e-9), (1e7, 1e-3)], ids=["small ARV", "inputs beyond float32"]
)
def test_search_switches_to_double_precision(offset, goal):
    x = np.linspace(-1, 1, 64)[:, None]
    network = assemble(1, 1, [Unit(PRODUCT, [0], [offset, 0.9, 0.0])])
    training = Training(factories.make_problem(x + offset, x, goal=goal), 0)
    trained, arv = Search(PAPER._replace(beta_max=5e4))(training, network, 200_000)
    assert arv == pytest.approx(reference_implementation.arv(trained, x + offset, x), rel=1e-6)
    assert arv <= goal


@pytest.mark.parametrize("reset_on_growth", [True, False])
def test_new_network_inherits_state_unless_reset(reset_on_growth):
    network, x, y = reference_implementation.make_random_case(4)
    training = Training(factories.make_problem(x, y), 0)
    search = Search(PAPER, reset_on_growth=reset_on_growth)
    trained, _ = search(training, network, 50)
    _, state = search.initialise_state(training, trained.with_weights(np.append(7.0, trained.weights[1:])))
    assert state.sampler.q[0, 0] == 0.5
    assert (state.sampler.q == 0.5).all() == (state.sampler.scalars[PHI] == PAPER.phi_0) == reset_on_growth

"""How long the law search may continue. Durations are seconds of `fitter.CALL_WORK`'s model, at effort 1."""

MAX_NOISE_ARV = 0.03  # more noise hides the differences between formulas
PROBE_BUDGET = 0.4  # before the network is trained
MIN_BUDGET = 0.01  # no search starts for less
OPENING_BUDGET = 0.03  # a search that has started gets at least this for its openings
COMPETITIVE_RATIO = 2.0  # a competitive law's error is at most this multiple of the network's
COMPETITIVE_ARV = 1e-7  # or at most this, whatever the network's

# A budget is inversely proportional to the noise, since a less noisy table is more likely to follow a law.
# Each pair is the budget at an ARV of 1, and its upper limit.
COMPETITIVE_BUDGET, UNCOMPETITIVE_BUDGET = (2e-3, 4.0), (7e-4, 1.5)
TYPICAL_INPUT_COUNT = 3  # an edit needs a few particular inputs, so it rarely succeeds among many more
SUFFICIENT_ROW_COUNT = 250  # on fewer rows a network's error overstates the noise
TIMEOUT_COEFFICIENT = 0.002
COST_PER_PARAMETER = 0.7  # a typical law's description length, per parameter of its network


def compute_budget(law_arv: float, network_arv: float, row_count: int, input_count: int) -> float:
    """Return the limit on the whole search. `network_arv` is infinite before the network is trained."""
    noise_arv = min(law_arv, network_arv * min(1.0, row_count / SUFFICIENT_ROW_COUNT))
    if not noise_arv <= MAX_NOISE_ARV:
        return 0.0
    if law_arv <= min(max(COMPETITIVE_RATIO * network_arv, COMPETITIVE_ARV), MAX_NOISE_ARV):
        coefficient, limit = COMPETITIVE_BUDGET
    else:
        coefficient, limit = UNCOMPETITIVE_BUDGET
        fraction = min(1.0, TYPICAL_INPUT_COUNT / max(input_count, 1))
        coefficient *= fraction * fraction * fraction
    return coefficient / max(noise_arv, coefficient / limit)


def compute_timeout(description_length: float) -> float:
    """Return how long to search for a better law than an accurate one of `description_length`.

    A long formula may be a series approximation of a shorter one: x y / z gets 0.04 s, and one of length 10
    gets 2 s.
    """
    return TIMEOUT_COEFFICIENT * description_length * description_length * description_length

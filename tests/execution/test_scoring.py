"""`Scorer.score_network` skips decoding where it can, and must agree with the decoded predictions."""

import numpy as np
import pytest

from rasidnet.engine.network import LINEAR, SIGMOID, TANH, Unit, assemble
from rasidnet.execution.scoring import Scorer
from rasidnet.problems.builtin import make_table
from rasidnet.tabular.encoding_fit import fit_encoding
from rasidnet.tabular.sample_weights import apply_sample_weights

X = np.linspace(-1, 1, 37)


@pytest.mark.parametrize(("output", "kind"), [("linear", LINEAR), ("sigmoid", SIGMOID)])
@pytest.mark.parametrize("targets", [5 * X * X + 100, np.full(len(X), 100.1)], ids=["varying", "constant"])
@pytest.mark.parametrize("weights", [None, 2 + X], ids=["unweighted", "weighted"])
def test_score_equals_error_of_decoded_predictions(output, kind, targets, weights):
    encoding, table = fit_encoding(make_table([X], 3 * X + 101), output), make_table([X], targets)
    scorer = Scorer(table if weights is None else apply_sample_weights(table, weights), encoding)
    network = assemble(1, 1, [Unit(TANH, [0], [0.7, 0.1]), Unit(kind, [1], [0.5, -0.2])])
    expected = scorer.compute_errors(scorer.predict_values(network, encoding))
    assert scorer.score_network(network, encoding) == pytest.approx(expected, rel=1e-9)

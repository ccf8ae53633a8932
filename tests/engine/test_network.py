import numpy as np
import pytest
from hypothesis import given

from rasidnet.engine.network import (
    LINEAR,
    PRODUCT,
    TANH,
    Unit,
    assemble,
    compute_fingerprint,
    from_bytes,
    insert_unit,
)
from tests.engine import reference_implementation


@reference_implementation.quick
@given(reference_implementation.seeds)
def test_bytes_and_units_round_trip(seed):
    network, x, _ = reference_implementation.make_random_case(seed)
    for copy in from_bytes(network.to_bytes()), assemble(network.inputs, network.outputs, network.units()):
        assert copy.to_bytes() == network.to_bytes()
        np.testing.assert_array_equal(
            reference_implementation.predict(copy, x), reference_implementation.predict(network, x)
        )


@reference_implementation.quick
@given(reference_implementation.seeds)
def test_inserting_unconnected_unit_preserves_output(seed):
    network, x, _ = reference_implementation.make_random_case(seed)
    units = network.units()
    insert_unit(units, network.inputs, seed % (network.hidden + 1), Unit(TANH, [0], [1.0, 2.0]))
    larger = assemble(network.inputs, network.outputs, units)
    np.testing.assert_array_equal(
        reference_implementation.predict(larger, x), reference_implementation.predict(network, x)
    )


def test_fingerprint_depends_on_last_bit():
    network = reference_implementation.make_random_network(1)
    perturbed = network.with_weights(np.append(network.weights[:-1], np.nextafter(network.weights[-1], 9)))
    assert compute_fingerprint(perturbed.to_bytes()) != compute_fingerprint(network.to_bytes())


def test_unit_layer_is_longest_path_length():
    units = [
        Unit(PRODUCT, [0, 1], [0.0] * 4),
        Unit(TANH, [0, 2], [0.0] * 3),
        Unit(TANH, [1], [0.0] * 2),
        Unit(LINEAR, [0, 3, 4], [0.0] * 4),
    ]
    network = assemble(2, 1, units)
    assert (network.compute_depths(), network.format_architecture()) == ([1, 2, 1], "2:2:1:1")
    assert (network.parameters, network.product_units) == (13, 1)


@pytest.mark.parametrize(
    "units",
    [
        [Unit(LINEAR, [0], [1.0, 0.0])],
        [Unit(LINEAR, [1], [1.0, 0.0]), Unit(LINEAR, [0], [1.0, 0.0])],
        [Unit(LINEAR, [0], [1.0, 0.0]), Unit(LINEAR, [1], [1.0, 0.0])],
        [Unit(LINEAR, [-1], [1.0, 0.0]), Unit(LINEAR, [0], [1.0, 0.0])],
        [Unit(LINEAR, [0], [1.0]), Unit(LINEAR, [0], [1.0, 0.0])],
    ],
)
def test_assemble_rejects_malformed_network(units):
    with pytest.raises(ValueError, match="unit"):
        assemble(1, 2, units)

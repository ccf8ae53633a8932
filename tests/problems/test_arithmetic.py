import numpy as np
import pytest

from rasidnet.problems.catalogue import generate

TASKS = {
    "add": (np.add, (1, 2), (2, 6)),
    "subtract": (np.subtract, (1, 2), (2, 6)),
    "multiply": (np.multiply, (1, 2), (2, 6)),
    "square": (lambda a, b: a**2, (1, 2), (2, 6)),
    "divide": (np.divide, (1, 2), (2, 6)),
    "root": (lambda a, b: a**0.5, (1, 2), (2, 6)),
    "multiply-signed": (np.multiply, (-2, 2), (-6, 6)),
    "multiply-narrow": (np.multiply, (1.1, 1.2), (1.2, 6)),
}


def find_offsets(table, operation):
    """Return every k for which the target is the operation on x[k:k+25] and x[k+13:k+38]."""
    x, y = np.array([column.values[:5] for column in table.inputs]), table.targets[0].values[:5]
    with np.errstate(invalid="ignore"):
        return [
            k for k in range(63) if np.allclose(operation(x[k : k + 25].sum(0), x[k + 13 : k + 38].sum(0)), y)
        ]


@pytest.mark.parametrize("task", TASKS)
def test_arithmetic_tables_follow_the_published_protocol(task):
    operation, *expected_ranges = TASKS[task]
    tables = generate(f"arithmetic-{task}", 0.0, "0:1")
    for table, expected_range in zip(tables, expected_ranges, strict=True):
        x = np.array([column.values for column in table.inputs])
        assert x.shape == (100, 2000)
        np.testing.assert_allclose((x.min(), x.max()), expected_range, atol=1e-3)
    assert np.abs(x).min() >= expected_ranges[0][1]
    train_offsets, test_offsets = (find_offsets(table, operation) for table in tables)
    assert len(train_offsets) == 1
    assert train_offsets == test_offsets


def test_arithmetic_offset_depends_on_the_sample_key():
    offsets = {find_offsets(generate("arithmetic-add", 0.0, f"0:{seed}")[0], np.add)[0] for seed in range(4)}
    assert len(offsets) > 1

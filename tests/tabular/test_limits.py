import numpy as np
import pytest

from rasidnet.errors import InputError
from rasidnet.tabular.readers import table_loader, text_chunks
from tests.tabular.factories import get_cells, read_table, write_file
from tests.tabular.oversized_files import OVERSIZED_FILES


@pytest.mark.parametrize("description", OVERSIZED_FILES)
def test_oversized_file_is_rejected(description):
    make_content, message = OVERSIZED_FILES[description]
    with pytest.raises(InputError, match=message):
        read_table(write_file(make_content()), "2")


def test_inch_mark_does_not_merge_chunks(monkeypatch):
    monkeypatch.setattr(text_chunks, "CHUNK_BYTES", 100)
    batch_sizes = []
    add_batch = table_loader.ColumnBuilder.add_batch
    monkeypatch.setattr(
        table_loader.ColumnBuilder,
        "add_batch",
        lambda builder, batch: batch_sizes.append(len(batch.rows)) or add_batch(builder, batch),
    )
    table = read_table(write_file('part,wear\n5" pipe,1.5\n' + "valve,2.5\n" * 500)).table
    assert get_cells(table.inputs[0]) == ['5" pipe', *["valve"] * 500]
    assert max(batch_sizes) < 30


def test_one_hot_width_counts_towards_the_cell_limit(monkeypatch):
    monkeypatch.setattr(table_loader, "MAX_CELLS", 2000)
    data = {"site": [f"s{row % 25}" for row in range(100)], "wear": np.linspace(0, 1, 100)}
    with pytest.raises(InputError, match="100 rows of 26 columns"):
        read_table(data)

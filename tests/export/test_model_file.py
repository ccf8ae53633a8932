import json
import re
from collections import Counter
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import given, settings

import rasidnet
from rasidnet.errors import InputError
from tests.engine.reference_implementation import seeds
from tests.export.cases import SPECIAL_NAMES, make_case, names
from tests.tabular.factories import make_parts_frame, write_file

PAGE = Path(__file__).parents[2] / "docs" / "model-format.md"
SCHEMA = json.loads(re.search(r"## Schema.*?```json\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1])


def forbid_additional_properties(schema):
    """So that a field which the page does not describe is an error too."""
    if not isinstance(schema, dict | list):
        return schema
    if isinstance(schema, list):
        return [forbid_additional_properties(item) for item in schema]
    return {key: forbid_additional_properties(item) for key, item in schema.items()} | (
        {"additionalProperties": False} if "required" in schema else {}
    )


@settings(max_examples=10)
@given(seeds, names)
def test_files_match_documented_schema_and_round_trip(seed, labels):
    content = make_case(seed, labels).model.render()
    jsonschema.validate(json.loads(content), forbid_additional_properties(SCHEMA))
    reformatted = json.dumps(json.loads(content), sort_keys=True, ensure_ascii=False)
    assert rasidnet.load(write_file(reformatted, "model.json")).render() == content


def test_trained_model_provenance_matches_schema():
    jsonschema.validate(
        json.loads(rasidnet.train(make_parts_frame(), target="wear").model.render()),
        forbid_additional_properties(SCHEMA),
    )


def _iter_fields(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from _iter_fields(node[key])


def test_edited_file_is_rejected_or_predicts_every_row():
    rng, outcomes = np.random.default_rng(0), Counter()
    values = [None, -1, 0, 10**30, 2.5, "x", [], {}, float("nan"), True]
    for case in [make_case(seed, SPECIAL_NAMES) for seed in range(6)] * 25:
        body = json.loads(case.model.render()) | {"checksum": None}
        fields = list(_iter_fields(body))
        node, key = fields[rng.integers(len(fields))]
        node[key] = values[rng.integers(len(values))]
        try:
            model = rasidnet.load(write_file(json.dumps(body), "model.json"))
        except InputError as error:
            assert "model.json" in str(error)
            outcomes["rejected"] += 1
            continue
        # An edit may rename an input, so the rows are built from the loaded model's own schema.
        columns = model.graph.input_schema.columns
        data = {name: [1.0] * 5 if is_numeric else ["a"] * 5 for name, is_numeric in columns.items()}
        with np.errstate(all="ignore"):
            assert len(model.predict(data, warn=False)) == 5
        outcomes["loaded"] += 1
    assert min(outcomes["rejected"], outcomes["loaded"]) >= 20


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "newer model format 3"),
        (lambda text: re.sub(r'("weights": \[-?)\d', r"\g<1>7", text, count=1), "checksum"),
        (lambda text: re.sub(r'"sources": \[\d+', '"sources": [999', text, count=1), "sources must be"),
        (lambda text: text.replace('"units"', '"unit"'), r"members\.0\.units"),
        (lambda text: "a,b\n1,2\n", "not a rasidnet model"),
        (lambda text: "[" * 100_000, "not a rasidnet model"),
    ],
)
def test_damaged_or_newer_file_is_rejected(corrupt, message):
    with pytest.raises(InputError, match=message):
        rasidnet.load(write_file(corrupt(make_case(1, SPECIAL_NAMES).model.render().decode()), "model.json"))

"""The JSON model file: the one format that rasidnet also reads. docs/model-format.md describes it."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from rasidnet.atomic_files import PathLike
from rasidnet.engine.network import KIND_NAMES, Unit, assemble
from rasidnet.errors import InputError
from rasidnet.inference.model_data import IntervalModel, Member, Provenance
from rasidnet.inference.predictive_model import PredictiveModel
from rasidnet.tabular.encoding import Encoding
from rasidnet.version import RELEASE

FORMAT = "rasidnet-model"
VERSION = 2
# A list of numbers, as `json.dumps` spreads it over lines. No string holds a raw line break.
_NUMBER_LIST_PATTERN = re.compile(r"\[\n[-+.,e\d\s]+\]")


class _FiniteRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)


class UnitRecord(_FiniteRecord):
    kind: Literal[KIND_NAMES]  # type: ignore[valid-type]
    sources: list[int]
    weights: list[float]


class MemberRecord(_FiniteRecord):
    encoding: Encoding
    units: list[UnitRecord]
    trends: list[list[list[float]]] | None = None


class ModelFile(_FiniteRecord):
    format: Literal["rasidnet-model"]
    version: Literal[1, 2]
    written_by: str
    provenance: Provenance
    members: list[MemberRecord] = Field(min_length=1)
    intervals: IntervalModel | None = None
    checksum: str | None = None


def _select_stored_fields(values: Any, stored: Any) -> Any:
    """Remove from `values` the fields that `stored` lacks: defaults, which an older format did not write."""
    if isinstance(values, dict):
        return {
            key: _select_stored_fields(value, stored[key]) for key, value in values.items() if key in stored
        }
    if isinstance(values, list) and values and isinstance(values[0], dict):
        return list(map(_select_stored_fields, values, stored, strict=True))
    return values


def _compute_checksum(file: ModelFile, body: dict[str, Any]) -> str:
    """Hash the validated values rather than their text, so that reformatting the file keeps it valid."""
    values = _select_stored_fields(file.model_dump(mode="json", include={"members", "intervals"}), body)
    hashed = values["members"] if file.version == 1 else values
    return hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()[:16]


def _serialise_member(member: Member) -> MemberRecord:
    units = [
        {"kind": KIND_NAMES[u.kind], "sources": u.sources, "weights": u.weights}
        for u in member.network.units()
    ]
    trends = None if member.trends is None else member.trends.tolist()
    return MemberRecord.model_validate({"encoding": member.encoding, "units": units, "trends": trends})


def _deserialise_member(record: MemberRecord) -> Member:
    units = [Unit(KIND_NAMES.index(unit.kind), unit.sources, unit.weights) for unit in record.units]
    encoding = record.encoding
    network = assemble(len(encoding.get_feature_names()), len(encoding.targets), units)
    return Member(encoding, network, None if record.trends is None else np.array(record.trends))


def render(model: PredictiveModel, name: str) -> str:
    members = [_serialise_member(member) for member in model.members]
    file = ModelFile(
        format="rasidnet-model",
        version=2,
        written_by=RELEASE,
        provenance=model.provenance,
        members=members,
        intervals=model.intervals,
    )
    body = file.model_dump(mode="json")
    text = json.dumps(body | {"checksum": _compute_checksum(file, body)}, indent=2, allow_nan=False)
    return _NUMBER_LIST_PATTERN.sub(lambda match: f"[{' '.join(match[0][1:-1].split())}]", text) + "\n"


def _read_model_json(path: PathLike) -> dict[str, Any]:
    label = os.fspath(path)
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"Cannot open {label}: {error.strerror}. Check the path.") from None
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        if FORMAT.encode() in content[:200]:
            raise InputError(f"{label} is damaged ({error}). Export it again.") from None
        body = None
    if not isinstance(body, dict) or body.get("format") != FORMAT:
        raise InputError(
            f"{label} is not a rasidnet model. Make one with `rasidnet export JOB -o model.json`."
        )
    if isinstance(body.get("version"), int) and body["version"] > VERSION:
        raise InputError(
            f"{label} has the newer model format {body['version']}, and rasidnet {RELEASE} reads up to "
            f"{VERSION}. Upgrade rasidnet."
        )
    return body


def read_model[M: PredictiveModel](path: PathLike, model_class: type[M]) -> M:
    """Parse and validate the file at `path`, or raise `InputError`."""
    body = _read_model_json(path)
    try:
        file = ModelFile.model_validate(body)
        model = model_class(
            [_deserialise_member(record) for record in file.members], file.provenance, file.intervals
        )
        if file.checksum not in (None, _compute_checksum(file, body)):
            raise ValueError("its checksum does not match; remove that if you changed the model on purpose")
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    else:
        return model
    raise InputError(f"{os.fspath(path)} is damaged ({cause}). Export it again.")

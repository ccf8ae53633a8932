"""The JSON form of records, shared by the CLI and the HTTP API."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any


def to_json_compatible(value: Any) -> Any:
    """Convert records to types that strict JSON can hold. A number that is not finite becomes None."""
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, Mapping):
        return {key: to_json_compatible(item) for key, item in value.items()}
    return (
        to_json_compatible(value.tolist())
        if hasattr(value, "tolist")
        else [to_json_compatible(item) for item in value]
    )

"""One run as plain records: its metrics, units, growth events and history."""

from typing import Any

from rasidnet.engine.history import Event
from rasidnet.engine.network import KIND_NAMES
from rasidnet.results.run_result import RunResult


def describe_history(result: RunResult) -> list[dict[str, Any]]:
    """Return one record per history point, with its event's name."""
    names = result.history.dtype.names or ()
    rows = [dict(zip(names, point, strict=True)) for point in result.history.tolist()]
    return [row | {"event": Event(row["event"]).name.lower() if row["event"] else None} for row in rows]


def _describe_units(result: RunResult) -> list[dict[str, Any]]:
    hidden = [f"h{index + 1}" for index in range(result.network.hidden)]
    names = [*result.encoding.get_feature_names(), *hidden, *result.encoding.get_output_names()]
    return [
        {
            "unit": name,
            "kind": KIND_NAMES[unit.kind],
            "reads": [names[source] for source in unit.sources],
            "weights": unit.weights,
        }
        for name, unit in zip(names[result.network.inputs :], result.network.units(), strict=True)
    ]


def describe_run(result: RunResult) -> dict[str, Any]:
    """Return the fields of the run, followed by `held_out`, `settings`, `units` and `growth`."""
    return {
        "job": result.job.id,
        **result.run._asdict(),
        "held_out": None if result.run.train_arv is None else result.held_out,
        "settings": result.variant.settings,
        "units": _describe_units(result),
        "growth": [point for point in describe_history(result) if point["event"]],
    }

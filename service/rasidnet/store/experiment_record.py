"""The record of an experiment."""

from dataclasses import dataclass
from typing import Any, Literal

from rasidnet.store.records import Job


@dataclass(frozen=True, kw_only=True)
class Experiment:
    """Jobs that share an ID and a name: one per problem, or the rounds of a tuning study."""

    id: str
    name: str | None
    owner: str
    created_at: float = 0.0  # set by the store
    kind: Literal["problems", "tuning"]
    spec: dict[str, Any]  # a tuning study's arguments
    jobs: tuple[Job, ...]

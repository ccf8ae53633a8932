"""Descriptions of the built-in problems and the installed methods."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from rasidnet import method_registry
from rasidnet.problems.catalogue import BUILTINS


@dataclass(frozen=True, kw_only=True)
class ProblemInfo:
    name: str
    goal_mse: float | None
    goal_arv: float | None
    summary: str


@dataclass(frozen=True, kw_only=True)
class SettingInfo:
    key: str
    default: Any
    choices: list[Any]
    description: str | None


@dataclass(frozen=True, kw_only=True)
class MethodInfo:
    name: str
    summary: str
    package: str | None  # None if it is built in
    settings: list[SettingInfo]


def list_problems() -> list[ProblemInfo]:
    """Return the built-in problems, without generating their data."""
    return [
        ProblemInfo(
            name=problem.name, goal_mse=problem.goal_mse, goal_arv=problem.goal_arv, summary=problem.summary
        )
        for problem in BUILTINS.values()
    ]


def _describe_method(name: str) -> MethodInfo:
    method = method_registry.load_method(name)
    settings = [
        SettingInfo(
            key=key,
            default=field.default,
            choices=list(get_args(field.annotation)) if get_origin(field.annotation) is Literal else [],
            description=field.description,
        )
        for key, field in method.settings.model_fields.items()
    ]
    return MethodInfo(
        name=name, summary=method.summary, package=method_registry.get_plugin_package(name), settings=settings
    )


def describe_methods(names: Sequence[str]) -> list[MethodInfo]:
    """Return the methods in `names`, or all methods if it is empty."""
    return [_describe_method(name) for name in names or method_registry.list_method_names()]

"""Checks that a plugin's method meets the contract that the service relies on.

Call `check_method` from the plugin's own tests. It needs no database or server.
"""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rasidnet import method_registry
from rasidnet.engine import streams
from rasidnet.engine.elementary import sin_turns
from rasidnet.engine.kernels.compilation import get_cpu_seconds
from rasidnet.engine.kernels.tiled_data import make_tiled_data
from rasidnet.engine.method import Method, Settings
from rasidnet.engine.network import Network, assemble
from rasidnet.engine.task import Outcome, TrainingProblem, TrainingResult
from rasidnet.engine.trace import TraceRecorder
from rasidnet.engine.training import Training

_ROW_COUNT, _INPUT_COUNT = 64, 2
_UNREACHABLE_GOAL = 1e-12
_EXTRA_PARAMETERS = 12  # the test's limit, above the method's minimum; too few to interpolate the noise


class _CancellationError(BaseException):
    """Raised by the heartbeat. Like KeyboardInterrupt, it passes through `except Exception`."""


def _make_problem(max_parameters: int) -> TrainingProblem:
    rng = streams.stream(0, "check_method")
    x = streams.uniform(rng, _ROW_COUNT * _INPUT_COUNT, -1.5, 1.5).reshape(_ROW_COUNT, _INPUT_COUNT)
    y = 0.5 + 0.2 * sin_turns(x[:, 0] / 4) + 0.1 * x[:, 0] * x[:, 1] + 0.02 * streams.normal(rng, _ROW_COUNT)
    return TrainingProblem(
        train=make_tiled_data(x, y[:, None]), goal=_UNREACHABLE_GOAL, max_parameters=max_parameters
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)


class _MethodChecker:
    def __init__(self, method: Method, settings: Settings, timeout: float) -> None:
        self._method, self._settings, self._timeout = method, settings, timeout
        self._max_parameters = method.least_parameters(settings, _INPUT_COUNT, 1) + _EXTRA_PARAMETERS
        self._problem = _make_problem(self._max_parameters)

    @np.errstate(all="ignore")
    def train_once(
        self, on_heartbeat: Callable[[], None] = lambda: None, recorder: TraceRecorder | None = None
    ) -> TrainingResult:
        deadline = get_cpu_seconds() + self._timeout

        def check_deadline() -> None:
            _require(
                get_cpu_seconds() < deadline,
                f"budget: the run did not end within timeout={self._timeout:g} CPU seconds. Pass smaller "
                "budgets in `settings`, and check that training stops when the goal is unreachable.",
            )
            on_heartbeat()

        training = Training(self._problem, 0, check_deadline, recorder)
        match self._method.train(training, self._settings):
            case (Network() as network, Outcome() as outcome):
                assemble(network.inputs, network.outputs, network.units())
                _require(
                    (network.inputs, network.outputs) == (_INPUT_COUNT, 1),
                    f"result: expected {_INPUT_COUNT} inputs and 1 output:  {network.format_architecture()}",
                )
                return training.build_result(network, outcome)
            case other:
                raise AssertionError(f"result: train must return (Network, Outcome), got {other!r}")

    def check_budget(self, result: TrainingResult) -> None:
        _require(math.isfinite(result.train_arv), f"result: the training ARV is {result.train_arv}")
        _require(
            result.evaluations > 0,
            "budget: no evaluation was counted. Call training.arv, .gradient or .count.",
        )
        _require(
            result.network.parameters <= self._max_parameters,
            f"budget: the network has {result.network.parameters} parameters, but training.max_parameters "
            f"allows {self._max_parameters}",
        )
        budget = getattr(self._settings, "iterations", None)
        _require(
            not isinstance(budget, int) or result.iterations <= budget,
            f"budget: the run counted {result.iterations} iterations, but iterations={budget}",
        )

    def check_determinism(self, expected: TrainingResult) -> None:
        for recorder in None, TraceRecorder():
            actual = self.train_once(recorder=recorder)
            _require(
                actual.network.to_bytes() == expected.network.to_bytes()
                and actual.evaluations == expected.evaluations,
                "determinism: the result depends on whether the run is traced"
                if recorder
                else "determinism: the same seed gave two results. Draw random numbers only from "
                "training.initialisation and training.search, and keep no state between runs.",
            )

    def check_cancellation(self, heartbeat_count: int) -> None:
        _require(
            heartbeat_count > 0,
            "cancellation: the run never called training.checkpoint, so it cannot be cancelled",
        )
        remaining = (heartbeat_count + 1) // 2

        def cancel_halfway() -> None:
            nonlocal remaining
            remaining -= 1
            if remaining == 0:
                raise _CancellationError

        try:
            self.train_once(cancel_halfway)
        except _CancellationError:
            return
        raise AssertionError("cancellation: the run caught the exception raised by training.checkpoint")


def check_method(
    method: Method | str, settings: Mapping[str, Any] | None = None, *, timeout: float = 30.0
) -> None:
    """Train `method` four times on a small noisy problem, and check its budget, determinism and cancellation.

    Args:
        method: A `Method`, or the name of an installed one.
        settings: Values for the method's settings. Choose budgets that make one run short.
        timeout: The CPU seconds that one run may take, excluding compilation. It is enforced whenever the
            method calls `training.checkpoint`, directly or through `arv`, `gradient` or `count`.

    Raises:
        AssertionError: A check failed. The message starts with result, budget, determinism or cancellation.
        ValueError: `settings` are invalid, or the method returned a malformed network.
    """
    if isinstance(method, str):
        method = method_registry.load_method(method)
    checker = _MethodChecker(method, method.settings.model_validate(settings or {}), timeout)
    heartbeat_count = 0

    def count_heartbeat() -> None:
        nonlocal heartbeat_count
        heartbeat_count += 1

    result = checker.train_once(count_heartbeat)
    checker.check_budget(result)
    checker.check_determinism(result)
    checker.check_cancellation(heartbeat_count)

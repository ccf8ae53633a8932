"""A test method: `rasid` with a configurable sleep and an injected fault on one seed."""

import builtins
import ctypes
import os
import signal
import time
from pathlib import Path

from rasidnet.engine import streams
from rasidnet.engine.method import Method
from rasidnet.engine.methods import rasid


class FaultInjectionSettings(rasid.RasidSettings):
    iterations: int = 200
    seconds: float = 0.0
    faulty_seed: int = -1
    fault_type: str = "slow"  # slow, raise, oserror, crash or hang
    disable_fault_path: str = "never"  # the fault is disabled while this file exists


def train_with_faults(training, settings):
    seconds = settings.seconds
    if error_name := os.environ.get("PACED_MACHINE_FAULT"):  # fails every run of this process
        raise getattr(builtins, error_name)("injected machine fault")
    if (
        training.search[0] == streams.stream(settings.faulty_seed, "search")[0]
        and not Path(settings.disable_fault_path).exists()
    ):
        if settings.fault_type == "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        if settings.fault_type == "raise":
            raise ZeroDivisionError("injected fault")
        if settings.fault_type == "oserror":
            raise OSError("injected fault")
        if settings.fault_type == "hang":
            ctypes.PyDLL(None).sleep(600)  # holds the GIL
        seconds = 600.0
    deadline = time.monotonic() + seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        time.sleep(min(remaining_seconds, 0.1))
        training.checkpoint()
    return rasid.train(training, settings)


PACED = Method(summary="rasid at a chosen pace", settings=FaultInjectionSettings, train=train_with_faults)

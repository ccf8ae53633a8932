"""The retry loop for operations that fail with `Unavailable`."""

import logging
import threading
from collections.abc import Callable

from rasidnet.errors import Unavailable

RETRY_INTERVAL_SECONDS = 1.0

log = logging.getLogger(__name__)


def retry_while_unavailable[T](
    operation: Callable[[], T],
    stop: threading.Event | None = None,
    warn: Callable[[str], None] | None = None,
) -> T | None:
    """Call `operation` until it does not raise `Unavailable`.

    Args:
        operation: An idempotent call. It is attempted at least once.
        stop: Ends the retries when it is set.
        warn: Receives a message for the first failure. The default logs a warning.

    Returns:
        The result of `operation`, or None if `stop` was set before it succeeded.
    """
    stop, has_warned = stop or threading.Event(), False
    while True:
        try:
            return operation()
        except Unavailable as error:
            if not has_warned:
                (warn or log.warning)(f"{error} Trying again.")
            has_warned = True
            if stop.wait(RETRY_INTERVAL_SECONDS):
                return None

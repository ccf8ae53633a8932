"""Worker logging: one line per event, with passwords redacted."""

import logging
import os
import time
from typing import Any

from celery import signals

from rasidnet.redaction import redact_passwords
from rasidnet.text_formatting import escape_control_characters


class _SingleLineFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        error = f" ({record.exc_info[1]!r})" if record.exc_info else ""
        message = redact_passwords(" ".join(record.getMessage().split()) + error)
        timestamp = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(record.created))
        return f"{timestamp} {record.levelname.lower():<7} {escape_control_characters(message)}"


def _is_not_from_celery(record: logging.LogRecord) -> bool:
    return f"{os.sep}celery{os.sep}" not in record.getMessage().partition(": ")[0]


def _is_not_reconnection(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Frequent restarts")


def configure_logging(**_: Any) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_SingleLineFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.captureWarnings(True)
    # Celery warns about its own options, which a user of rasidnet cannot set.
    logging.getLogger("py.warnings").addFilter(_is_not_from_celery)
    for name in "rasidnet", "rasidnet_worker":
        logging.getLogger(name).handlers.clear()
        logging.getLogger(name).setLevel(logging.INFO)
    # The supervisor reports a crash or a broker outage once; these loggers would repeat it.
    for name in "multiprocessing", "celery.worker.request", "celery.worker.consumer.consumer", "kombu":
        logging.getLogger(name).setLevel(logging.CRITICAL)
    logging.getLogger("celery.worker.consumer.consumer").addFilter(_is_not_reconnection)


# With a receiver connected, Celery does not configure logging.
signals.setup_logging.connect(configure_logging)

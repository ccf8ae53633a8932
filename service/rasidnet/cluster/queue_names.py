"""Queue names. A name encodes a job's database and code, so only matching workers read its queue."""

import hashlib
import itertools
from collections.abc import Mapping

from rasidnet import method_registry
from rasidnet.engine import ENGINE_VERSION
from rasidnet.errors import InputError

MAX_PLUGIN_PACKAGES = 3  # a worker listens on every combination of its plugins up to this size


def build_queue_name(identity: str, engine_version: int, plugins: Mapping[str, str]) -> str:
    """Return the queue for a database ID, an engine version and plugin hashes by package.

    Raises:
        InputError: If `plugins` has more than `MAX_PLUGIN_PACKAGES` entries.
    """
    if len(plugins) > MAX_PLUGIN_PACKAGES:
        raise InputError(
            f"A queued job may use methods from at most {MAX_PLUGIN_PACKAGES} plugin packages, "
            f"got {len(plugins)}. Split it into several jobs."
        )
    plugin_hash = hashlib.sha256(repr(sorted(plugins.items())).encode()).hexdigest()[:12]
    return f"rasidnet.{identity}.engine{engine_version}" + (f".{plugin_hash}" if plugins else "")


def list_supported_queues(identity: str) -> list[str]:
    """Return the queues of every job in database `identity` that the installed code can train."""
    installed = method_registry.compute_plugin_hashes(method_registry.list_method_names()).items()
    return [
        build_queue_name(identity, ENGINE_VERSION, dict(plugins))
        for size in range(MAX_PLUGIN_PACKAGES + 1)
        for plugins in itertools.combinations(installed, size)
    ]


def build_broker_key(queue: str, instance_id: str) -> str:
    """Return the Redis key of `queue`. A restored copy has the original's queues, but its own keys."""
    return f"{queue}.{instance_id}"

"""Finding methods by name: the built-in ones, and those that installed packages register.

A job holds only names and hashes. What gets imported is decided by what is installed here.
"""

import functools
import hashlib
import importlib.util
import re
from collections.abc import Iterable, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from rasidnet.engine import ENGINE_VERSION
from rasidnet.engine.methods import BUILT_IN
from rasidnet.errors import RasidnetError, make_unknown_name_error

if TYPE_CHECKING:
    from rasidnet.engine.method import Method

ENTRY_POINT_GROUP = "rasidnet.methods"
METHOD_NAME_PATTERN = re.compile(r"[a-z][a-z0-9_-]*")  # safe in a variant's name, and so in a shell


class VersionedJob(Protocol):
    """The fields of a job record that identify the code that trains it."""

    @property
    def id(self) -> str: ...
    @property
    def release(self) -> str: ...
    @property
    def engine_version(self) -> int: ...
    @property
    def plugins(self) -> Mapping[str, str]: ...


@functools.cache
def _discover_plugins() -> dict[str, EntryPoint]:
    return {
        entry.name: entry
        for entry in entry_points(group=ENTRY_POINT_GROUP)
        if METHOD_NAME_PATTERN.fullmatch(entry.name) and entry.name not in BUILT_IN
    }


def list_method_names() -> list[str]:
    """Return the built-in methods, then the installed plugins' methods."""
    return [*BUILT_IN, *sorted(_discover_plugins())]


def get_plugin_package(name: str) -> str | None:
    """Return the top-level package that defines the method `name`, or None if it is built in."""
    return None if name in BUILT_IN else _discover_plugins()[name].module.partition(".")[0]


@functools.cache
def load_method(name: str) -> Method:
    """Import the method `name`. Raises InputError if it is unknown, and RasidnetError if it is broken."""
    from rasidnet.engine.method import Method

    if name not in BUILT_IN and name not in _discover_plugins():
        raise make_unknown_name_error("method", name, list_method_names())
    try:
        method = (
            importlib.import_module(BUILT_IN[name]).METHOD
            if name in BUILT_IN
            else _discover_plugins()[name].load()
        )
    except Exception as error:
        raise RasidnetError(
            f"The method {name!r} cannot be loaded: {error!r}. Reinstall its package."
        ) from error
    if not isinstance(method, Method):
        raise RasidnetError(f"The entry point {name!r} is not a rasidnet.engine.method.Method. Correct it.")
    return method


@functools.cache
def _hash_package_source(package: str) -> str:
    """Hash every Python file of `package`, so that an edit is detected even if its version is unchanged."""
    module_spec = importlib.util.find_spec(package)
    digest = hashlib.sha256()
    for root in map(
        Path, (module_spec.submodule_search_locations or [str(module_spec.origin)]) if module_spec else []
    ):
        for path in sorted(root.rglob("*.py")) if root.is_dir() else [root]:
            source = path.read_bytes().replace(b"\r\n", b"\n")
            digest.update(f"{path.relative_to(root).as_posix()}:{len(source)}:".encode() + source)
    return digest.hexdigest()[:12]


def compute_plugin_hashes(methods: Iterable[str]) -> dict[str, str]:
    """Return the source hash of each plugin package that defines one of `methods`."""
    return {package: _hash_package_source(package) for package in map(get_plugin_package, methods) if package}


def format_requirements(job: VersionedJob) -> str:
    """Describe what must be installed to train `job`."""
    plugins = "".join(f" and the package {name} with code {code}" for name, code in job.plugins.items())
    return f"rasidnet {job.release} (engine {job.engine_version}){plugins}"


def has_matching_code(job: VersionedJob) -> bool:
    """Return whether the installed engine and plugins are those that `job` was created with."""
    same_plugins = (
        not job.plugins or job.plugins.items() <= compute_plugin_hashes(list_method_names()).items()
    )
    return job.engine_version == ENGINE_VERSION and same_plugins


def format_code_mismatch(job: VersionedJob) -> str:
    """Return the cause and the remedy for a job that the installed code cannot train."""
    message = (
        f"Job {job.id} was made with other code, which gives other results. "
        f"It needs {format_requirements(job)}"
    )
    if job.engine_version < ENGINE_VERSION:  # that release rejects a later schema
        message += ", on a backup from before `rasidnet db upgrade`"
    return f"{message}. `rasidnet spec {job.id}` prints the options that repeat it as a new job."


def check_code_version(job: VersionedJob) -> None:
    """Raise RasidnetError unless `has_matching_code(job)`."""
    if not has_matching_code(job):
        raise RasidnetError(format_code_mismatch(job))

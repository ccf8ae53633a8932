"""The kernel cache. A damaged, full or read-only cache causes a recompilation, never an error."""

import functools
import hashlib
import logging
import os
import pickle
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core import caching, serialize
from numba.core.runtime import rtsys

_CHECKSUM_SIZE = hashlib.sha256().digest_size

log = logging.getLogger(__name__)


@functools.cache
def get_cache_directory() -> Path:
    """Return the cache's directory, which is named after a hash of the engine's source and may not exist.

    Numba detects a change to a kernel's own file but not to the files of its callees, so the hash covers
    all of `engine/`. The directory is outside the installation, which may be read-only.
    """
    engine = Path(__file__).parents[1]
    digest = hashlib.sha256()
    for path in sorted(engine.rglob("*.py")):
        digest.update(path.read_bytes())
    root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rasidnet")
    return Path(root, f"kernels-{digest.hexdigest()[:16]}")


class _KernelFiles:
    """Replaces Numba's `IndexDataCacheFile` with one checksummed file per signature.

    There is no index file to update, so concurrent writers need no lock.
    """

    def __init__(self, name: str, source_stamp: object) -> None:
        self._name, self._source_stamp = name, source_stamp

    def _get_path(self, key: object) -> Path:
        digest = hashlib.sha256(repr((key, self._source_stamp, numba.__version__)).encode()).hexdigest()
        return get_cache_directory() / f"{self._name}.{digest[:24]}.nbc"

    def load(self, key: object) -> Any:
        try:
            content = self._get_path(key).read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_SIZE], content[_CHECKSUM_SIZE:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        stored_key, kernel = pickle.loads(payload)  # Numba's format for compiled code
        return kernel if stored_key == key else None

    def save(self, key: object, kernel: Any) -> None:
        path, payload = self._get_path(key), serialize.dumps((key, kernel))
        temporary_path = path.with_suffix(f".{secrets.token_hex(8)}.tmp")
        try:
            temporary_path.write_bytes(hashlib.sha256(payload).digest() + payload)
            temporary_path.replace(path)
        finally:
            temporary_path.unlink(missing_ok=True)


class _KernelLocator(caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """Locates kernels by the engine's source hash alone, so installations at any path share a cache."""

    def get_cache_path(self) -> str:
        return str(get_cache_directory())

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> _KernelLocator:
        return cls(py_func, py_file)


class _KernelCacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_KernelLocator,)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    """The cache of one kernel, to be installed as its dispatcher's `_cache`."""

    _impl_class = _KernelCacheImpl
    is_writable = True  # False after any kernel has failed to be saved

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self._cache_file = _KernelFiles(self._impl.filename_base, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Unlike Numba's method, this skips the compiler's registries, which take 0.2 s to import."""
        import numba.cpython.hashing  # noqa: F401 (defines symbols that a kernel may refer to)

        rtsys.initialize(target_context)
        return self._load_overload(signature, target_context)

    def save_overload(self, signature: Any, kernel: Any) -> None:
        try:
            super().save_overload(signature, kernel)
        except OSError as error:
            if KernelCache.is_writable:
                log.warning(
                    "Compiled kernels cannot be saved in %s (%s), so each process compiles its own. "
                    "Set NUMBA_CACHE_DIR to a writable directory.",
                    get_cache_directory(),
                    error.strerror,
                )
            KernelCache.is_writable = False

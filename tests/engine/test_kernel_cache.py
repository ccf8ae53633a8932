"""No fault of the kernel cache may fail a run."""

import errno
import fcntl
import os
from pathlib import Path

import pytest

from rasidnet.engine.kernels import cache
from rasidnet.engine.kernels.jit import jit_kernel


def add_one(value):
    return value + 1


def call_new_kernel():
    """Call the kernel as a new process would, and return whether it was loaded from the cache."""
    kernel = jit_kernel(add_one)
    assert kernel(1) == 2
    return bool(kernel._cache_hits)


def inject_error(monkeypatch, owner, name, code):
    def raise_error(*_, **__):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(owner, name, raise_error)


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache.KernelCache, "is_writable", True)
    cache.get_cache_directory.cache_clear()
    yield cache.get_cache_directory()
    cache.get_cache_directory.cache_clear()


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:500], lambda data: data[:900] + bytes(64) + data[964:]]
)
def test_damaged_file_is_replaced(directory, damage):
    call_new_kernel()
    (path,) = directory.glob("*.nbc")
    path.write_bytes(damage(path.read_bytes()))
    assert [call_new_kernel(), call_new_kernel()] == [False, True]


def test_full_disk_warns_once_and_leaves_no_file(directory, monkeypatch, caplog):
    inject_error(monkeypatch, Path, "replace", errno.ENOSPC)
    assert [call_new_kernel(), call_new_kernel()] == [False, False]
    assert caplog.text.count("No space left") == 1
    assert not list(directory.glob("*.tmp"))


@pytest.mark.parametrize("code", [errno.ENOLCK, 524])
def test_cache_works_without_flock(monkeypatch, code):
    inject_error(monkeypatch, fcntl, "flock", code)
    assert [call_new_kernel(), call_new_kernel()] == [False, True]


def test_read_only_cache_is_used(monkeypatch):
    call_new_kernel()
    for owner, name in (os, "mkdir"), (os, "open"), (Path, "write_bytes"):
        inject_error(monkeypatch, owner, name, errno.EROFS)
    assert call_new_kernel()

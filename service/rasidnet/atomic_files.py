"""Atomic file writes that replace an existing file only on request."""

import io
import os
import secrets
import stat
from collections.abc import Buffer, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from rasidnet.errors import InputError, RasidnetError
from rasidnet.option_names import format_option

type PathLike = str | os.PathLike[str]


def check_output_path(path: PathLike, *, force: bool = False) -> None:
    """Raise `InputError` if `path` is a directory, has no parent directory, or exists without `force`."""
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
        raise InputError(f"{os.fspath(path)} is a directory. Name a file.")
    if os.path.isfile(path) and not force:  # noqa: PTH113
        raise InputError(
            f"{os.fspath(path)} already exists. Choose another name, or give {format_option('force', True)}."
        )
    if not os.path.isdir(Path(path).parent):  # noqa: PTH112
        raise InputError(f"There is no directory {Path(path).parent}. Create it, or choose another path.")


@contextmanager
def _report_write_errors(path: PathLike) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise RasidnetError(
            f"Cannot write {os.fspath(path)}: {error.strerror or error}. Choose another path."
        ) from None


class _OutputFile(io.FileIO):
    """Attributes only its own errors to `output_path`, not those of the code that produces its content."""

    def __init__(self, path: PathLike, mode: str, output_path: PathLike) -> None:
        self._output_path = output_path
        with _report_write_errors(output_path):
            super().__init__(path, mode)

    def write(self, content: Buffer, /) -> int:
        with _report_write_errors(self._output_path):
            return super().write(content)


def _copy_permissions(source: Path, destination: Path) -> None:
    """Copy the mode of `source` if it exists, and its group and owner as far as this user may."""
    with suppress(FileNotFoundError):
        status = source.stat()
        with suppress(PermissionError, AttributeError):  # Windows has no chown
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
        destination.chmod(stat.S_IMODE(status.st_mode))


@contextmanager
def open_atomic(path: PathLike, *, force: bool = False) -> Iterator[BinaryIO]:
    """Yield a temporary binary file, and rename it to `path` if the block ends without an exception.

    A file that is replaced keeps its permissions.

    Raises:
        InputError: `check_output_path` rejects `path`.
        RasidnetError: The file cannot be written.
    """
    check_output_path(path, force=force)
    target = Path(os.path.realpath(path))  # a symbolic link is followed, not replaced
    temporary_path = target.with_name(f".rasidnet-{secrets.token_hex(6)}.part")
    if os.path.exists(path) and not target.is_file():  # noqa: PTH110 (a pipe or a device cannot be replaced)
        with io.BufferedWriter(_OutputFile(path, "wb", path)) as file:
            yield file
        return
    file = io.BufferedWriter(_OutputFile(temporary_path, "xb", path))
    try:
        with file:
            with _report_write_errors(path):
                _copy_permissions(target, temporary_path)
            yield file
            with _report_write_errors(path):
                file.flush()
                os.fsync(file.fileno())
        check_output_path(path, force=force)
        with _report_write_errors(path):
            if not force:
                target.touch(exist_ok=False)  # fails in all but one of several concurrent writers
            temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_file_atomically(path: PathLike, content: str | bytes, *, force: bool = False) -> None:
    """Write `content` through `open_atomic`. Text is encoded as UTF-8."""
    with open_atomic(path, force=force) as file:
        file.write(content.encode() if isinstance(content, str) else content)

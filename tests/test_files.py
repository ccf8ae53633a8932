import os
import resource
import threading

import pytest

from rasidnet.atomic_files import open_atomic, write_file_atomically
from rasidnet.errors import InputError, RasidnetError
from rasidnet.optional_dependencies import import_optional_dependency


def test_file_is_replaced_only_with_force(tmp_path):
    path = tmp_path / "a.txt"
    write_file_atomically(path, "größe")
    with pytest.raises(InputError, match="force=True"):
        write_file_atomically(path, "other")
    assert path.read_text("utf-8") == "größe"
    write_file_atomically(path, b"other", force=True)
    assert path.read_text() == "other"
    assert list(tmp_path.iterdir()) == [path]


def test_interrupted_write_keeps_old_file_and_removes_temporary_file(tmp_path):
    path = tmp_path / "a.txt"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), open_atomic(path, force=True) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_concurrently_created_file_is_not_replaced(tmp_path):
    path = tmp_path / "a.txt"
    with pytest.raises(InputError, match="already exists"), open_atomic(path):
        path.write_text("theirs")
    assert path.read_text() == "theirs"


def test_links_and_pipes_are_written_through(tmp_path):
    real, link, pipe = tmp_path / "real", tmp_path / "link", tmp_path / "pipe"
    real.write_text("old")
    link.symlink_to(real)
    write_file_atomically(link, "new", force=True)
    assert link.is_symlink() and real.read_text() == "new"

    os.mkfifo(pipe)
    writer = threading.Thread(target=write_file_atomically, args=(pipe, "through"))
    writer.start()
    assert pipe.read_text() == "through"
    writer.join()
    assert pipe.is_fifo()


@pytest.mark.parametrize(
    ("name", "message"), [(".", "is a directory"), ("no/a.txt", "no directory"), ("x" * 300, "Cannot write")]
)
def test_unusable_path_error_names_cause(tmp_path, name, message):
    with pytest.raises(RasidnetError, match=message):
        write_file_atomically(tmp_path / name, "text")


def test_missing_extra_error_names_install_command():
    assert import_optional_dependency("os", "unused") is os
    with pytest.raises(ImportError, match=r"pip install 'rasidnet\[onnx\]'"):
        import_optional_dependency("no_such_module", "onnx")


@pytest.mark.parametrize("mode", [0o600, 0o754])
def test_force_copies_permissions_before_writing(tmp_path, mode):
    path = tmp_path / "a.txt"
    path.write_text("old")
    path.chmod(mode)
    with open_atomic(path, force=True) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
    assert path.stat().st_mode & 0o777 == mode


def test_only_write_errors_are_attributed_to_the_output(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"input\.csv"), open_atomic(tmp_path / "out.csv"):
        (tmp_path / "input.csv").read_bytes()
    assert not list(tmp_path.iterdir())
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(RasidnetError, match=r"Cannot write .*out\.csv: File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2, limits[1]))
        try:
            write_file_atomically(tmp_path / "out.csv", "text")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())

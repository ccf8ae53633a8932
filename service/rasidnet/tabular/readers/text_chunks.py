"""Reads a text file as UTF-8 chunks that end at line boundaries."""

import codecs
import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO

from rasidnet.errors import InputError

CHUNK_BYTES = 1 << 22
MAX_LINE_BYTES = 1 << 22
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
_BINARY_PATTERN = re.compile(b"[\x00-\x08\x0e-\x19]")


def _iter_utf8_blocks(file: BinaryIO, label: str) -> Iterator[bytes]:
    blocks = iter(lambda: file.read(CHUNK_BYTES), b"")
    for block in blocks:
        if not block.isascii():  # ASCII is valid UTF-8 as it is
            break
        yield block
    else:
        return
    import chardet

    encoding = chardet.detect(block, max_bytes=len(block), include_encodings=_ENCODINGS)["encoding"]
    try:
        yield from map(str.encode, codecs.iterdecode(itertools.chain([block], blocks), encoding or "utf-8"))
    except UnicodeError:
        raise InputError(
            f"{label} is not a text table in UTF-8, UTF-16 or Windows-1252. Save it as CSV (UTF-8), xlsx or "
            "Parquet."
        ) from None


def iter_text_chunks(file: BinaryIO, label: str) -> Iterator[tuple[bytes, bool]]:
    """Yield (chunk, is_last). Every line of a chunk ends in a line feed.

    The last chunk is the whole file or has at least about `CHUNK_BYTES` bytes, so it contains any footer.

    Raises:
        InputError: The file is binary, has an unsupported encoding, or has a line above `MAX_LINE_BYTES`.
    """
    blocks = _iter_utf8_blocks(file, label)
    data = next(blocks, b"")
    if len(_BINARY_PATTERN.findall(data[:2000])) > 3:
        raise InputError(f"{label} is not a text table. Save it as CSV (UTF-8), xlsx or Parquet.")
    partial_line, next_block = b"", next(blocks, b"")
    for following_block in blocks:
        end = (data.rfind(b"\n") + 1) or (data.rfind(b"\r", 0, -1) + 1)
        if end:
            yield _normalise_line_ends(b"".join([partial_line, memoryview(data)[:end]])), False
        partial_line = data[end:] if end else partial_line + data
        if len(partial_line) > MAX_LINE_BYTES:
            raise InputError(
                f"{label} has a line of more than {MAX_LINE_BYTES:,} bytes. Save it with one row per line."
            )
        data, next_block = next_block, following_block
    data = b"".join([partial_line, data, next_block])
    data = _normalise_line_ends(data.rstrip(b"\x1a"))
    yield data if data.endswith(b"\n") else data + b"\n", True


def _normalise_line_ends(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data

"""Rejects xlsx files that are small on disk but would exhaust memory.

The workbook library allocates a sheet's whole bounding box and copies a shared string into every cell that
refers to it. A failed allocation aborts the process, so the sizes are checked in the XML beforehand.
"""

import posixpath
import re
import zipfile
from collections import Counter
from typing import BinaryIO
from xml.etree import ElementTree

from rasidnet.errors import InputError

MAX_XML_BYTES = 1 << 29
MAX_EXPANDED_TEXT_BYTES = 1 << 26
_MAX_COMPRESSION_RATIO = 100
_MAX_UNCHECKED_BYTES = 1 << 24
_MAX_UNCHECKED_CELLS = 1_000_000
_MAX_EMPTY_CELLS_PER_VALUE = 50
_LONG_STRING_BYTES = 200
_FILLED_CELL_PATTERN = re.compile(
    rb"""[<:]c [^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*+(?<!/)>\s*+<(?!/)"""
)
_SHARED_STRING_CELL_PATTERN = re.compile(rb"""t=["']s["'][^>]*+>\s*+<(?:\w+:)?v>(\d{1,9})<""")
_SHARED_STRING_START_PATTERN = re.compile(rb"<(?:\w+:)?si[ />]")


def _get_column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters)))


class WorkbookArchive:
    """The zip archive of an xlsx or ods file."""

    def __init__(self, file: BinaryIO, label: str) -> None:
        self._archive, self._label = zipfile.ZipFile(file), label
        for member in self._archive.infolist():
            limit = min(
                MAX_XML_BYTES, max(_MAX_UNCHECKED_BYTES, _MAX_COMPRESSION_RATIO * member.compress_size)
            )
            if member.file_size > limit:
                raise InputError(
                    f"{label} expands to {member.file_size:,} bytes, past the limit of {limit:,} for its "
                    "size. Save the table as CSV or Parquet."
                )

    def _read_member(self, suffix: str) -> bytes:
        names = (name for name in self._archive.namelist() if name.lower().endswith(suffix.lower()))
        return self._archive.read(name) if (name := next(names, None)) else b""

    def _read_sheet(self, sheet: str) -> bytes:
        workbook, relationships = self._read_member("/workbook.xml"), self._read_member("/workbook.xml.rels")
        if not workbook or not relationships:
            return b""
        targets = {item.get("Id"): item.get("Target", "") for item in ElementTree.fromstring(relationships)}
        for item in ElementTree.fromstring(workbook).iterfind(".//{*}sheet"):
            for attribute, value in item.items():
                if item.get("name") == sheet and attribute.endswith("}id") and value in targets:
                    return self._read_member(posixpath.normpath(targets[value]).lstrip("./"))
        return b""

    def check_sheet(self, sheet: str) -> None:
        """Raise InputError if loading `sheet` would take far more memory than its values need."""
        xml = self._read_sheet(sheet)
        cells = _FILLED_CELL_PATTERN.findall(xml)
        if not cells:
            return
        last_row = max(cells, key=lambda cell: int(cell[1]))
        last_column = max(cells, key=lambda cell: (len(cell[0]), cell[0]))
        row_count, column_count = int(last_row[1]), _get_column_number(last_column[0])
        empty_row_count = row_count - len({row for _, row in cells})
        is_sparse = row_count * column_count > _MAX_EMPTY_CELLS_PER_VALUE * len(cells)
        if row_count * column_count > _MAX_UNCHECKED_CELLS and (
            is_sparse or 3 * empty_row_count > 2 * row_count
        ):
            stray_cell = b"".join(last_row if row_count > column_count else last_column).decode()
            raise InputError(
                f"Sheet {sheet!r} of {self._label} has a value in cell {stray_cell}, far from its other "
                f"{len(cells) - 1:,} values. Delete that cell."
            )
        strings = _SHARED_STRING_START_PATTERN.split(self._read_member("/sharedStrings.xml"))[1:]
        lengths = {index: len(text) for index, text in enumerate(strings) if len(text) > _LONG_STRING_BYTES}
        uses = Counter(_SHARED_STRING_CELL_PATTERN.findall(xml) if lengths else ())
        text_bytes = sum(lengths.get(int(index), 0) * count for index, count in uses.items())
        if text_bytes > MAX_EXPANDED_TEXT_BYTES:
            raise InputError(
                f"Sheet {sheet!r} of {self._label} has {text_bytes:,} bytes of long text; the limit is "
                f"{MAX_EXPANDED_TEXT_BYTES:,}. Delete the columns that hold it."
            )

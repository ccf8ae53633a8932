"""Files that are small on disk, but would take a naive reader minutes or gigabytes."""

import gzip
import io
import zipfile

import openpyxl


def _compress_repeated(start, block, count):
    """Concatenated gzip members form one stream, so `block` is compressed only once."""
    return gzip.compress(start) + gzip.compress(block) * count


def _make_nested_gzip():
    data = b"x,y\n1,2\n"
    for _ in range(1000):
        data = gzip.compress(data, 1)
    return data


def _make_workbook(**cells):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for row in [("x", "y"), *((index, index * 0.5) for index in range(20))]:
        book.active.append(row)
    for reference, value in cells.items():
        book.active[reference] = value
    book.save(file)
    return file.getvalue()


def _make_shared_string_workbook():
    """30,000 cells refer to one string of 1 MB."""
    rows = "".join(f'<row r="{n}"><c r="A{n}" t="s"><v>0</v></c></row>' for n in range(1, 30_001))
    replacements = {
        "xl/worksheets/sheet1.xml": f"<worksheet><sheetData>{rows}</sheetData></worksheet>",
        "xl/sharedStrings.xml": f"<sst><si><t>{'x' * 1_000_000}</t></si></sst>",
    }
    file = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(_make_workbook())) as source,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name, content in ({name: source.read(name) for name in source.namelist()} | replacements).items():
            target.writestr(name, content)
    return file.getvalue()


MEGABYTE = 1 << 20
# description: (a function that returns the file's bytes, part of the expected error message)
OVERSIZED_FILES = {
    "gzip of one 4 GB line": (
        lambda: _compress_repeated(b"x,y\n", b"1" * MEGABYTE, 4000),
        "a line of more than",
    ),
    "gzip of 1.5 million columns": (
        lambda: _compress_repeated(b"", b"1," * 1_500_000 + b"1\n", 100),
        "columns; the limit is 2,000",
    ),
    "gzip of 500 million columns": (
        lambda: _compress_repeated(b"", b"1," * MEGABYTE, 500),
        "a line of more than",
    ),
    "gzip of only empty lines": (lambda: _compress_repeated(b"", b"\n" * MEGABYTE, 4000), "holds no table"),
    "gzip of a table, then empty lines": (
        lambda: _compress_repeated(b"x,y\n1,2\n3,4\n", b"\n" * MEGABYTE, 4000),
        "too many empty rows",
    ),
    "gzip of a table, then comments": (
        lambda: _compress_repeated(b"x,y\n1,2\n3,4\n", b"#\n" * MEGABYTE, 2000),
        "too many empty rows",
    ),
    "gzip of sparse rows": (
        lambda: _compress_repeated(b"x,y\n1,2\n3,4\n", b"\n" * 1_000_000 + b"1,2\n", 4000),
        "too many empty rows",
    ),
    "gzip nested 1,000 times": (_make_nested_gzip, "gzipped more than once"),
    "xlsx that repeats a long string": (_make_shared_string_workbook, "bytes of long text"),
    "xlsx with a cell in the last row": (lambda: _make_workbook(B1048576="x"), "cell B1048576"),
    "xlsx with a cell in the last corner": (lambda: _make_workbook(XFD1048576=1), "cell XFD1048576"),
}

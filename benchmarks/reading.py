"""Measure the time to read a large CSV file, and the cost of rejecting oversized files.

By default it writes a table of random numbers in six formats, and reads each with rasidnet and with
`pandas.read_csv`. rasidnet's time includes detecting the format and typing and selecting the columns; pandas
is given the separators. The readers alternate, and each is credited with its minimum CPU time.
The exit status is 1 if a ratio exceeds 1.5.

With --baseline, the Python interpreter of an installation of 0.1.0, it also times that version's reader.

With --limits it runs `rasidnet inspect` on each oversized file, and prints its CPU time and peak memory.

Run: python -m benchmarks.reading [--baseline PYTHON] [--limits]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from rasidnet.tabular.readers.sources import open_table
from rasidnet.tabular.readers.table_loader import ColumnSelection, load_table
from tests.tabular.oversized_files import OVERSIZED_FILES

MAX_RATIO = 1.5
# A child inherits its parent's peak memory, so the measured command is started by a small process.
LAUNCHER = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], capture_output=True).returncode
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(status, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
BASELINE_READER = """
import sys, time
from rasidnet.problems.reading.selection import Choice, select
from rasidnet.problems.reading.sources import open_cells
for _ in range(int(sys.argv[3])):
    started = time.process_time()
    with open_cells(sys.argv[1]) as cells:
        select(cells, Choice(targets=[sys.argv[2]]))
    print(time.process_time() - started)
"""


def format_csv(arrays, quoting_style="none"):
    sink = pa.BufferOutputStream()
    table = pa.table(list(arrays), [f"c{index}" for index in range(len(arrays))])
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(quoting_style=quoting_style))
    return sink.getvalue().to_pybytes()


def generate_tables(row_count, column_count):
    """Yield (description, CSV content, options for pandas)."""
    rng = np.random.default_rng(11)
    values = 100 * rng.normal(size=(column_count, row_count))
    yield "17 digits", format_csv(values), {}
    rounded = format_csv(values.round(3))
    yield "3 decimals", rounded, {}
    european = rounded.translate(bytes.maketrans(b",.", b";,"))
    yield "semicolons, decimal commas", european, {"sep": ";", "decimal": ","}
    numeric = [pa.array(column, mask=rng.random(row_count) < 0.01) for column in values[2:].round(3)]
    categorical = [pa.array(["north", "south", "east"]).take(rng.integers(0, 3, row_count)) for _ in range(2)]
    mixed = format_csv(categorical + numeric)
    yield "1% missing, 2 text columns", mixed, {}
    yield "the same, one inch mark", mixed.replace(b"north", b'5" north', 1), {}
    yield "the same, text quoted", format_csv(categorical + numeric, "needed"), {}


def read_with_rasidnet(path, target):
    with open_table(path) as raw_table:
        return load_table(raw_table, ColumnSelection(targets=[target]))


def measure_cpu_seconds(function, *arguments, **options):
    started = time.process_time()
    function(*arguments, **options)
    return time.process_time() - started


def measure_baseline_seconds(python, path, target, repeat_count):
    command = [python, "-c", BASELINE_READER, path, str(target), str(repeat_count)]
    return min(map(float, subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()))


def compare_with_pandas(path, row_count, column_count, repeat_count, baseline):
    """Print the timings, and return the largest ratio."""
    print(
        f"{'table':<29}{'MB':>5}{'rasidnet':>10}{'pandas':>9}{'ratio':>7}{'to 0.1.0' if baseline else '':>10}"
    )
    ratios = []
    for description, content, pandas_options in generate_tables(row_count, column_count):
        path.write_bytes(content)
        timings = [
            (
                measure_cpu_seconds(read_with_rasidnet, path, str(column_count)),
                measure_cpu_seconds(pd.read_csv, path, **pandas_options),
            )
            for _ in range(repeat_count)
        ]
        seconds, pandas_seconds = np.min(timings, axis=0)
        ratios.append(seconds / pandas_seconds)
        size = len(content) / 1e6
        line = f"{description:<29}{size:>5.0f}{seconds:>8.2f} s{pandas_seconds:>7.2f} s{ratios[-1]:>7.2f}"
        if baseline:
            line += f"{seconds / measure_baseline_seconds(baseline, path, column_count, repeat_count):>10.2f}"
        print(line, flush=True)
    return max(ratios)


def measure_command(description, *arguments):
    command = [
        sys.executable,
        "-c",
        LAUNCHER,
        sys.executable,
        "-m",
        "rasidnet_cli",
        *map(os.fspath, arguments),
    ]
    status, seconds, megabytes = subprocess.run(command, capture_output=True, text=True).stdout.split()
    print(f"{description:<40}{status:>7}{float(seconds):>7.2f} s{float(megabytes):>6.0f} MB", flush=True)


def measure_limits(path):
    print(f"{'file':<40}{'status':>7}{'CPU':>9}{'memory':>9}")
    path.write_text("x,y\n" + "".join(f"{row * 0.7},{row % 7}.5\n" for row in range(20)))
    measure_command("a valid table of 20 rows", "inspect", path, "--target", "2")
    for description, (make_content, _) in OVERSIZED_FILES.items():
        path.write_bytes(make_content())
        measure_command(description, "inspect", path, "--target", "2")
    path.write_text("seeds = " + "[" * 400_000 + "]" * 400_000)
    measure_command(
        "TOML nested 400,000 deep", "run", "gabor", "--spec", path, "--db", f"sqlite:///{path}.db"
    )


def run_benchmark():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--baseline", metavar="PYTHON")
    parser.add_argument("--limits", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table.csv")
        if arguments.limits:
            measure_limits(path)
            return 0
        sizes = arguments.rows, arguments.columns, arguments.repeats
        return int(compare_with_pandas(path, *sizes, arguments.baseline) > MAX_RATIO)


if __name__ == "__main__":
    sys.exit(run_benchmark())

"""The time to a first result with an empty kernel cache, and of the quickest commands.

Run: python -m benchmarks.start_up [OTHER ...], where OTHER is the `rasidnet` executable of another
installation. The installations are measured in turns.
"""

import argparse
import statistics
from collections import defaultdict
from contextlib import chdir

from benchmarks.everything import SIZES, write_table
from benchmarks.harness import RASIDNET, build_environment, create_temporary_directory, time_command

# Label: (arguments, repeat count). The first two compile their kernels.
COMMANDS = {
    "first result on a table": ("run table.csv --target y --seeds 1 --name first", 1),
    "first result of rasid": ("run parity-5 --seeds 1", 1),
    "--help": ("--help", 15),
    "status": ("status first", 7),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("others", nargs="*")
    executables = [*RASIDNET, *parser.parse_args().others]
    with create_temporary_directory() as directory, chdir(directory):
        write_table(SIZES["usual"])
        for command_index, (label, (arguments, repeat_count)) in enumerate(COMMANDS.items()):
            seconds = defaultdict(list)
            for index, executable in list(enumerate(executables)) * repeat_count:
                env = build_environment(directory / f"{index}.db")
                env["NUMBA_CACHE_DIR"] = str(directory / f"kernels-{index}-{command_index}")
                seconds[index].append(time_command([executable, *arguments.split()], env).seconds)
            print(
                f"{label:<26}",
                *(f"{statistics.median(times):8.3f} s" for times in seconds.values()),
                flush=True,
            )


if __name__ == "__main__":
    main()

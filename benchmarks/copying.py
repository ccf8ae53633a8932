"""The time and the peak memory of `rasidnet copy`, for jobs of two sizes.

    python -m benchmarks.copying

The jobs repeat 1,000 trained runs of parity-5, with their networks and histories, under new seeds.
"""

import shutil

import rasidnet
from benchmarks.analysis_speed import repeat_runs
from benchmarks.harness import create_temporary_directory, time_cli
from deploy.servers import Postgres

TRAINED_RUN_COUNT = 1000


def measure_copy(label, source, destination):
    timing = time_cli("copy", "job", "--db", source, "--to", destination)
    print(f"  {label:<24}{timing.seconds:6.1f} s  {timing.megabytes:4.0f} MB", flush=True)


def main():
    with (
        create_temporary_directory() as directory,
        create_temporary_directory() as server_directory,
        Postgres(server_directory) as server,
    ):
        with rasidnet.Client(template := directory / "template.db") as client:
            job_id = client.run("parity-5", seeds=TRAINED_RUN_COUNT, name="job").job
        for run_count in 10_000, 100_000:
            source, first, second = (
                directory / f"{role}-{run_count}.db" for role in ("source", "first", "second")
            )
            shutil.copy(template, source)
            repeat_runs(source, job_id, TRAINED_RUN_COUNT, run_count)
            print(f"{run_count:,} runs, {source.stat().st_size / 1e6:.0f} MB")
            url = server.new_database()
            measure_copy("SQLite to SQLite", source, first)
            measure_copy("the same again (merge)", source, first)
            measure_copy("SQLite to PostgreSQL", source, url)
            measure_copy("PostgreSQL to SQLite", url, second)


if __name__ == "__main__":
    main()

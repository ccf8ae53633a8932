"""A cluster on this machine: PostgreSQL, Redis, workers and the dashboard, until Ctrl-C.

Its jobs are kept for the next start. Run it as `python -m deploy.cluster`, or with `make cluster`.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

from deploy.servers import ExecutableNotFoundError, Postgres, Redis
from rasidnet.host import get_cpu_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--directory", type=Path, default=Path(".cluster"))
    args = parser.parse_args()
    directory = args.directory.absolute()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    postgres_directory = directory / "postgres"
    if (
        Postgres.user and not postgres_directory.exists()
    ):  # that user may be unable to enter root's directories
        postgres_directory.unlink(missing_ok=True)
        postgres_directory.symlink_to(tempfile.mkdtemp(prefix="rasidnet-", dir="/var/tmp"))

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        postgres = stack.enter_context(Postgres(postgres_directory.resolve()))
        broker = stack.enter_context(Redis(directory / "redis"))
        urls = {"RASIDNET_DATABASE_URL": postgres.url(), "RASIDNET_BROKER_URL": broker.url}
        (directory / "env").unlink(missing_ok=True)
        (directory / "env").touch(mode=0o600)  # it holds both passwords
        (directory / "env").write_text("".join(f"export {name}={url}\n" for name, url in urls.items()))
        stack.callback((directory / "env").unlink)
        slots = str(max(1, get_cpu_count() // args.workers))
        print(f"The cluster is starting; Ctrl-C stops it. In another terminal:\n  . {args.directory / 'env'}")
        print("  rasidnet submit gabor --method hybrid --seeds 1000 --wait\nThe dashboard:", flush=True)
        commands = [["worker", "--concurrency", slots]] * args.workers + [["serve", "--port", "0"]]
        for arguments in commands:
            command = [sys.executable, "-m", "rasidnet_cli", *arguments]
            process = subprocess.Popen(command, env=os.environ | urls, start_new_session=True)
            stack.callback(process.wait)
            stack.callback(process.terminate)
        signal.pause()


if __name__ == "__main__":
    try:
        main()
    except ExecutableNotFoundError as error:
        sys.exit(str(error))

"""A long job under random faults, compared run by run with the same job on a fault-free local pool.

Each of three workers has its own network namespace and kernel cache, and reaches PgBouncer and Redis over a
private bridge. Faults are injected into two of them; the third is affected only by the servers' faults, so
that its memory can be followed throughout. Needs root and iproute2.
Run: unshare --net python -m benchmarks.service_soak
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import time
from collections import Counter

import psutil

from benchmarks.harness import RASIDNET, build_environment, create_temporary_directory, start_servers
from deploy.servers import PgBouncer
from rasidnet import Client, Unavailable
from rasidnet.engine.kernels.cache import get_cache_directory

SUBNET = "198.18.77"  # in the range reserved for benchmarks
LEASE_SECONDS = 4
HANG_TIMEOUT_SECONDS = 20


def run_ip_command(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


@contextlib.contextmanager
def create_network(count):
    """Yield a bridge's name and the names of `count` namespaces that are attached to it."""
    bridge, names = f"soak{os.getpid()}", [f"soak{os.getpid()}w{index}" for index in range(count)]
    with contextlib.ExitStack() as stack:
        run_ip_command("link set lo up")
        run_ip_command(f"link add {bridge} up type bridge")
        stack.callback(run_ip_command, f"link del {bridge}")
        run_ip_command(f"address add {SUBNET}.1/24 dev {bridge}")
        for index, name in enumerate(names):
            run_ip_command(f"netns add {name}")
            stack.callback(run_ip_command, f"netns del {name}")
            run_ip_command(f"link add {name} up master {bridge} type veth peer name eth0 netns {name}")
            run_ip_command(f"-n {name} address add {SUBNET}.{index + 2}/24 dev eth0")
            run_ip_command(f"-n {name} link set eth0 up")
        yield bridge, names


class Worker:
    def __init__(self, name, bridge, env, directory, log):
        self.name, self.bridge, self.log = name, bridge, log
        self.cache_directory = shutil.copytree(
            get_cache_directory(), directory / name / get_cache_directory().name
        )
        self.env = env | {"NUMBA_CACHE_DIR": str(directory / name)}
        self.start_process()

    def start_process(self):
        options = f"--concurrency=1 --lease={LEASE_SECONDS} --hang-timeout={HANG_TIMEOUT_SECONDS}".split()
        command = ["ip", "netns", "exec", self.name, *RASIDNET, "worker", *options]
        self.process = psutil.Popen(command, env=self.env, stderr=self.log, start_new_session=True)

    def signal_group(self, signal_number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal_number)

    def restart_process(self, signal_number, *, whole_group=False):
        self.signal_group(signal_number) if whole_group else self.process.send_signal(signal_number)
        self.process.wait()
        self.start_process()

    def signal_slots(self, signal_number):
        for child in self.process.children():
            with contextlib.suppress(psutil.NoSuchProcess):
                child.send_signal(signal_number)

    def damage_cache(self):
        """Truncate every cached kernel, and make the slot load them again."""
        for path in self.cache_directory.glob("*.nbc"):
            os.truncate(path, path.stat().st_size // 2)
        self.signal_slots(signal.SIGKILL)

    def get_memory_megabytes(self):
        processes = [self.process, *self.process.children()]
        return sum(process.memory_full_info().pss for process in processes) / 2**20


def inject_temporary_fault(seconds, begin_fault, end_fault):
    begin_fault()
    time.sleep(seconds)
    end_fault()


def list_faults(worker, postgres, pooler, redis):
    """Return functions that each inject one fault, by name."""

    def suspend_temporarily(send_signal, seconds):
        inject_temporary_fault(
            seconds, lambda: send_signal(signal.SIGSTOP), lambda: send_signal(signal.SIGCONT)
        )

    def crash_server(server, signal_number):
        inject_temporary_fault(2, lambda: server.stop(signal_number), server.start)

    def duplicate_messages():
        with redis.client() as client:
            for queue in client.scan_iter("rasidnet.*.engine*"):
                for message in client.lrange(queue, 0, -1):
                    client.lpush(queue, message, message)

    def flush_redis():
        with redis.client() as client:
            client.flushall()

    def hang_slot():
        """Leave the slot suspended until its worker kills it."""
        children = worker.process.children()
        worker.signal_slots(signal.SIGSTOP)
        psutil.wait_procs(children, timeout=HANG_TIMEOUT_SECONDS + 5)

    return {
        "slot killed": lambda: worker.signal_slots(signal.SIGKILL),
        "slot hung": hang_slot,
        "kernel cache truncated": worker.damage_cache,
        "worker killed": lambda: worker.restart_process(signal.SIGKILL),
        "SIGTERM to a worker": lambda: worker.restart_process(signal.SIGTERM),
        "SIGTERM to a process group": lambda: worker.restart_process(signal.SIGTERM, whole_group=True),
        "worker suspended": lambda: suspend_temporarily(worker.signal_group, 2 * LEASE_SECONDS),
        "network partition": lambda: inject_temporary_fault(
            3 * LEASE_SECONDS,
            lambda: run_ip_command(f"link set {worker.name} nomaster"),
            lambda: run_ip_command(f"link set {worker.name} master {worker.bridge}"),
        ),
        "Redis killed": lambda: crash_server(redis, signal.SIGKILL),
        "Redis suspended": lambda: suspend_temporarily(redis.process.send_signal, 5),
        "Redis flushed": flush_redis,
        "messages duplicated": duplicate_messages,
        "PostgreSQL crashed": lambda: crash_server(postgres, signal.SIGQUIT),
        "PgBouncer killed": lambda: crash_server(pooler, signal.SIGKILL),
    }


def inject_faults(client, job, workers, servers, rng):
    """Inject faults in shuffled rounds until the job ends. Return counts and (runs done, MB) samples."""
    fault_counts, memory_samples, pending_names = Counter(), [], []
    while True:
        time.sleep(rng.uniform(2, 6))
        with contextlib.suppress(Unavailable):
            status = client.status(job)
            if status.finished:
                return fault_counts, memory_samples
            memory_samples.append((status.done, workers[0].get_memory_megabytes()))
        faults = list_faults(rng.choice(workers[1:]), *servers)
        pending_names = pending_names or rng.sample(list(faults), len(faults))
        fault_counts[name := pending_names.pop()] += 1
        print(f"{status.done:>8,} done: {name}", flush=True)
        faults[name]()
        for worker in workers:
            assert worker.process.poll() is None, f"{worker.name} has exited"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--iterations", type=int, default=3000, help="of each run")
    parser.add_argument("--seed", type=int, default=0, help="of the faults")
    parser.add_argument("--log", default=os.devnull, help="the file for the workers' logs")
    args = parser.parse_args()
    options = {
        "seeds": args.runs,
        "method": "rasid",
        "settings": {"iterations": args.iterations, "trial": 300},
    }
    with contextlib.ExitStack() as stack:
        directory, pooler_directory = (stack.enter_context(create_temporary_directory()) for _ in range(2))
        reference_client = stack.enter_context(Client(directory / "reference.db"))
        expected = reference_client.runs(reference_client.run("gabor", **options).job)
        bridge, names = stack.enter_context(create_network(3))
        postgres, redis = stack.enter_context(start_servers(f"{SUBNET}.1"))
        pooler = stack.enter_context(PgBouncer(pooler_directory, postgres, postgres.host))
        db_url = pooler.convert_url(postgres.url())
        client = stack.enter_context(Client(db_url, redis.url))
        job, start_time = client.submit("gabor", **options), time.perf_counter()
        log = stack.enter_context(open(args.log, "w"))  # noqa: PTH123
        workers = [Worker(name, bridge, build_environment(db_url, redis), directory, log) for name in names]
        for worker in workers:
            stack.callback(worker.signal_group, signal.SIGKILL)
        rng = random.Random(args.seed)
        fault_counts, memory_samples = inject_faults(client, job, workers, (postgres, pooler, redis), rng)
        seconds, actual = time.perf_counter() - start_time, client.runs(job)

    pairs = zip(expected, actual, strict=True)
    equal_count = sum(a._replace(cpu_seconds=0) == b._replace(cpu_seconds=0) for a, b in pairs)
    error_count = sum(run.state == "error" for run in actual)
    print(f"{fault_counts.total()} faults of {len(fault_counts)} kinds in {seconds:.0f} s")
    print(f"{equal_count:,} of {args.runs:,} runs equal the fault-free job's; {error_count} errors")
    samples = [
        min(memory_samples, key=lambda s: abs(s[0] - fraction * args.runs)) for fraction in (0.1, 0.5, 1.0)
    ]
    print("One worker's memory: " + ", ".join(f"{size:.0f} MB at {done:,} runs" for done, size in samples))
    raise SystemExit(equal_count != args.runs)


if __name__ == "__main__":
    main()

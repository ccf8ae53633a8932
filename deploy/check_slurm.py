"""Runs deploy/slurm-worker.sh under a real one-node Slurm: `sudo python -m deploy.check_slurm`.

A job that outlasts the time limit must be requeued and then finish. All daemons run in private network, mount
and PID namespaces, so they reach nothing else and end with this script. It takes about three minutes.
"""

import os
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from deploy.servers import Postgres, Redis
from rasidnet import Client

ROOT = Path(__file__).parents[1]
PACKAGES = ["slurm-wlm", "munge", "iproute2", "redis-server", "postgresql"]
TIMEOUT_SECONDS = 600
SLURM_CONFIG = """
ClusterName=rasidnet
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={directory}/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={directory}/state
SlurmdSpoolDir={directory}/spool
SlurmctldPidFile={directory}/slurmctld.pid
SlurmdPidFile={directory}/slurmd.pid
SlurmctldLogFile={directory}/slurmctld.log
SlurmdLogFile={directory}/slurmd.log
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=1 RealMemory=2048
PartitionName=main Nodes=localhost Default=YES
"""


def start_slurm(directory: Path) -> None:
    key = directory / "munge.key"
    key.touch(mode=0o600)
    key.write_bytes(secrets.token_bytes(128))
    files = [f"--{name}-file={directory}/munge.{name}" for name in ("key", "pid", "log", "seed")]
    subprocess.run(["munged", "--force", f"--socket={directory}/munge.socket", *files], check=True)
    (directory / "slurm.conf").write_text(SLURM_CONFIG.format(directory=directory))
    os.environ["SLURM_CONF"] = str(directory / "slurm.conf")
    for daemon in "slurmctld", "slurmd":
        subprocess.run([daemon], check=True)


def wait_for_slurm_job(slurm_job_id: str) -> dict[str, str]:
    """Return the fields of `scontrol show job` once the job has ended."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        output = subprocess.check_output(["scontrol", "show", "job", slurm_job_id], text=True)
        fields = {key: value for key, _, value in (field.partition("=") for field in output.split())}
        if fields["JobState"] in {"COMPLETED", "FAILED", "TIMEOUT"} or time.monotonic() > deadline:
            return fields
        time.sleep(2)


def check_requeue(directory: Path) -> None:
    start_slurm(directory)
    # The test plugin `paced` sleeps, so the job lasts 70 s on any CPU.
    sys.path.append(str(ROOT / "tests/plugin"))
    with Postgres(directory / "postgres") as postgres, Redis(directory / "redis") as redis:
        os.environ.update(
            RASIDNET_DATABASE_URL=postgres.url(),
            RASIDNET_BROKER_URL=redis.url,
            PYTHONPATH=sys.path[-1],
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        )
        client = Client()
        job = client.submit("parity-4", method="paced", seeds=140, settings={"seconds": 0.5})
        log = directory / "worker.log"
        options = ["--parsable", "--cpus-per-task=1", "--time=2", f"--output={log}"]
        output = subprocess.check_output(["sbatch", *options, ROOT / "deploy/slurm-worker.sh"], text=True)
        fields, status = wait_for_slurm_job(output.strip()), client.status(job)
    print(log.read_text())
    print(
        f"{fields['JobState']} after {fields['Restarts']} requeues; {status.done} of {status.runs} runs done"
    )
    if fields["JobState"] != "COMPLETED" or fields["Restarts"] == "0" or status.done != status.runs:
        sys.exit("Expected COMPLETED after at least one requeue, with every run done.")


def main() -> None:
    if os.getpid() != 1:
        subprocess.run([ROOT / "scripts/install-system-packages.sh", *PACKAGES], check=True)
        namespaces = ["--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc"]
        os.execvp("unshare", ["unshare", *namespaces, sys.executable, "-m", "deploy.check_slurm"])
    socket.sethostname("localhost")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm resolves names with AI_ADDRCONFIG, which ignores 127.0.0.1 when it is the only address.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    with tempfile.TemporaryDirectory(prefix="rasidnet-") as directory:
        Path(directory).chmod(0o755)
        check_requeue(Path(directory))


if __name__ == "__main__":
    main()

#!/bin/bash
# Submit a job first, then start workers for it: sbatch --array=1-10 deploy/slurm-worker.sh
# A worker exits when no job is unfinished. At the time limit it releases its runs and requeues itself.
#SBATCH --job-name=rasidnet
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=1G
#SBATCH --time=04:00:00
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --signal=B:USR1@60
set -euo pipefail

# sbatch passes on the environment, so these and PATH come from the submitting shell.
: "${RASIDNET_DATABASE_URL:?export it before sbatch}" "${RASIDNET_BROKER_URL:?export it before sbatch}"

rasidnet worker --concurrency "${SLURM_CPUS_PER_TASK:-1}" --exit-when-idle &
worker_pid=$!

stop_worker() {
    kill -TERM "$worker_pid" 2>/dev/null || true
    wait "$worker_pid" || true
}

# USR1 announces the time limit. If the site forbids requeueing, the Slurm job ends as FAILED.
trap 'stop_worker; scontrol requeue "$SLURM_JOB_ID"; exit 1' USR1
# TERM comes from scancel or pre-emption, where Slurm itself decides whether to requeue.
trap 'stop_worker; exit 143' TERM
wait "$worker_pid"

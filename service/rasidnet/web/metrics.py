"""The service's state as Prometheus gauges, read from the database at each scrape."""

import contextlib
from collections import Counter

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, generate_latest

from rasidnet.errors import NotFoundError
from rasidnet.web.parameters import BEARER_SCHEME, ClientDependency

RUN_STATES = ("queued", "running", "done", "error", "cancelled")

router = APIRouter(dependencies=[BEARER_SCHEME])


@router.get("/metrics", response_class=Response, operation_id="get_metrics")
def get_metrics(client: ClientDependency) -> Response:
    """Queue depth, throughput, errors and live slots, in Prometheus's text format."""
    jobs, workers = client.jobs(rounds=True), client.workers()
    statuses = []
    for job in jobs:
        with contextlib.suppress(NotFoundError):  # deleted since the list was read
            statuses += [client.status(job.job)] if job.queued or job.running else []
    run_counts = {state: sum(getattr(job, state) for job in jobs) for state in RUN_STATES}
    healthy_workers = [worker for worker in workers if worker.live and not worker.trouble]
    gauges = {
        "queue_depth": (
            "Runs that wait for a worker",
            sum(job.queued for job in jobs if job.mode == "queued"),
        ),
        "throughput_runs_per_second": (
            "Recent throughput of the unfinished jobs",
            sum(status.runs_per_second or 0.0 for status in statuses),
        ),
        "run_errors": ("Stored runs that ended in an error", run_counts["error"]),
        "stalled_jobs": (
            "Unfinished jobs that no process trains",
            sum(bool(item.advice) for item in statuses),
        ),
        "live_slots": ("Slots of the healthy workers", sum(worker.slots for worker in healthy_workers)),
    }
    counts_by_state = {
        "runs": run_counts,
        "jobs": dict.fromkeys(RUN_STATES, 0) | Counter(str(job.state) for job in jobs),
        "workers": {
            "healthy": len(healthy_workers),
            "unhealthy": sum(worker.live for worker in workers) - len(healthy_workers),
            "lost": sum(not worker.live for worker in workers),
        },
    }
    registry = CollectorRegistry()
    for name, (description, value) in gauges.items():
        Gauge(f"rasidnet_{name}", description, registry=registry).set(value)
    for name, counts in counts_by_state.items():
        gauge = Gauge(f"rasidnet_{name}", f"The number of {name} in each state", ["state"], registry=registry)
        for state, count in counts.items():
            gauge.labels(state).set(count)
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

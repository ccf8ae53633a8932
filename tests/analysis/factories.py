"""Stored jobs whose results the test chooses."""

import numpy as np
from sqlalchemy import bindparam, update

from rasidnet import Client
from rasidnet.engine.history import POINT, Event
from rasidnet.planning.planner import generate_id, plan_job
from rasidnet.store import experiments, run_counts, schema
from rasidnet.store.database import Database
from rasidnet.store.experiment_record import Experiment
from tests.store.factories import make_run_output, store_job

GOAL = 0.01


def make_history(*points):
    """From (evaluations, ARV, parameters); the last is the final network."""
    rows = [(cost, cost, arv, cost / 1000, parameters, 0, 0) for cost, arv, parameters in points]
    packed = np.array(rows, POINT)
    packed["event"][-1] = Event.END
    return packed.tobytes()


def make_run(outcome="goal", evaluations=100, arv=None, **fields):
    """The fields of a finished run."""
    arv = arv or {"goal": GOAL / 2, "diverged": None}.get(outcome, 0.5)
    defaults = {"train_arv": arv, "test_arv": arv, "parameters": 10, "cpu_seconds": evaluations / 1000}
    defaults["history"] = make_history((1, 1.0, 10), (evaluations, arv or np.nan, 10))
    return defaults | {"outcome": outcome, "evaluations": evaluations} | fields


def parse_run_pattern(pattern):
    """`+` reached the goal, `-` used up its budget, `d` diverged; `e`, `c` and `q` are states."""
    kinds = {"+": make_run(), "-": make_run("budget", 1000), "d": make_run("diverged", 5)}
    return [(kinds | {"e": "error", "c": "cancelled", "q": "queued"})[symbol] for symbol in pattern]


def insert_fake_job(url, *variants, problem="parity-5", goal=GOAL, **options):
    """Each variant is a list of runs, or a run pattern. Variants are named rasid,window=1 and so on."""
    variants = [parse_run_pattern(entry) if isinstance(entry, str) else entry for entry in variants]
    grid = {"settings": {"window": range(1, len(variants) + 1)}} if len(variants) > 1 else {}
    plan = plan_job(problem, {"seeds": len(variants[0]), "goal": goal, "method": "rasid", **grid, **options})
    db = Database(url)
    job = store_job(db, plan.job, plan.source.tables)
    states, results = [], []
    for variant, variant_runs in zip(job.variants, variants, strict=True):
        for seed, entry in zip(job.seed_range, variant_runs, strict=True):
            done = isinstance(entry, dict)
            states.append({"v": variant.id, "s": seed, "state": "done" if done else entry})
            states[-1]["outcome"] = entry["outcome"] if done else None
            if done:
                results.append(
                    make_run_output(seed, **entry)._asdict() | {"variant_id": variant.id, "finished_at": 0}
                )
    is_same_run = (schema.runs.c.variant_id == bindparam("v")) & (schema.runs.c.seed == bindparam("s"))
    with db.begin_write() as connection:
        connection.execute(update(schema.runs).where(is_same_run), states)
        names = schema.results.c.keys()
        if results:
            db.insert_many(connection, schema.results, names, [tuple(r[n] for n in names) for r in results])
        run_counts.recount_runs(connection, job.id)
    db.close()
    return job.id


def insert_fake_experiment(url, *problems, name="study", **options):
    """Each problem is a list of variants, as for `insert_fake_job`."""
    job_ids = [
        insert_fake_job(url, *variants, problem=f"parity-{size}", **options)
        for size, variants in enumerate(problems, 2)
    ]
    experiment = Experiment(id=generate_id(), name=name, owner="test", kind="problems", spec={}, jobs=())
    db = Database(url)
    with db.begin_write() as connection:
        experiments.link_jobs(
            db, connection, experiment, {job_id: index for index, job_id in enumerate(job_ids)}
        )
    db.close()
    return experiment.id


def compute_fake_stats(*variants, stopped_at=GOAL, **limits):
    with Client("fake.db") as client:
        return client.stats(insert_fake_job("fake.db", *variants, goal=stopped_at), **limits)

"""The declared schema. The migrations must produce exactly this; docs/database.md describes it."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData()


def _make_not_null_column(name: str, *args: Any, **options: Any) -> Column[Any]:
    return Column(name, *args, nullable=False, **options)


def _make_variant_key_column() -> Column[Any]:
    return Column("variant_id", Integer, primary_key=True, autoincrement=False)


# One row. Times everywhere are seconds since 1970 on the database's clock.
service = Table(
    "service",
    metadata,
    Column("identity", Text, primary_key=True),
    _make_not_null_column("swept_at", Double),
)

datasets = Table(
    "datasets",
    metadata,
    Column("hash", Text, primary_key=True),
    _make_not_null_column("header", JSON),
)

dataset_chunks = Table(
    "dataset_chunks",
    metadata,
    Column("hash", Text, ForeignKey("datasets.hash", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _make_not_null_column("payload", LargeBinary),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    _make_not_null_column("owner", Text),
    _make_not_null_column("created_at", Double),
    _make_not_null_column("problem", Text),
    Column("goal", Double),
    _make_not_null_column("first_seed", BigInteger),
    _make_not_null_column("seeds", Integer),
    _make_not_null_column("spec", JSON),
    _make_not_null_column("protocol", JSON),
    Column("dataset", Text, ForeignKey("datasets.hash")),
    Column("test_dataset", Text, ForeignKey("datasets.hash")),
    _make_not_null_column("engine_version", Integer),
    _make_not_null_column("release", Text),
    _make_not_null_column("plugins", JSON),
    Column("queue", Text),  # NULL: a local job, which workers ignore
)

experiments = Table(
    "experiments",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text),
    _make_not_null_column("owner", Text),
    _make_not_null_column("created_at", Double),
    _make_not_null_column("kind", Text),
    _make_not_null_column("spec", JSON),
)

experiment_jobs = Table(
    "experiment_jobs",
    metadata,
    Column("experiment_id", Text, ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _make_not_null_column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), unique=True),
)

variants = Table(
    "variants",
    metadata,
    Column("id", Integer, primary_key=True),
    _make_not_null_column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE"), index=True),
    _make_not_null_column("name", Text),
    _make_not_null_column("method", Text),
    _make_not_null_column("settings", JSON),
    Column("seconds_per_run", Double),
    *(  # maintained as `run_counts` describes
        _make_not_null_column(name, Integer, server_default="0")
        for name in ("run_count", "done_count", "success_count", "error_count", "cancelled_count")
    ),
    sqlite_autoincrement=True,  # a deleted variant's ID is never reused
)

# `runs`, `results` and `encodings` have no foreign keys: checking one for each row would double the cost of
# writing them. Only a lease's owner writes to them, and deleting a job revokes its leases first.
runs = Table(
    "runs",
    metadata,
    _make_variant_key_column(),
    Column("seed", BigInteger, primary_key=True, autoincrement=False),
    _make_not_null_column("state", Text),
    Column("outcome", Text),
    Column("token", Text),
    Column("deaths", Integer),  # the number of crashes
    Column("error", Text),
    Column("failed_on", Text),  # worker IDs, separated by spaces
    Index("ix_runs_state", "variant_id", "state", "seed", "outcome"),
    sqlite_with_rowid=False,
)

results = Table(
    "results",
    metadata,
    _make_variant_key_column(),
    Column("seed", BigInteger, primary_key=True, autoincrement=False),
    Column("train_arv", Double),
    Column("train_mse", Double),
    Column("validation_arv", Double),
    Column("test_arv", Double),
    Column("test_mse", Double),
    Column("test_accuracy", Double),
    _make_not_null_column("parameters", Integer),
    _make_not_null_column("architecture", Text),
    _make_not_null_column("product_units", Integer),
    _make_not_null_column("iterations", BigInteger),
    _make_not_null_column("evaluations", BigInteger),
    _make_not_null_column("cpu_seconds", Double),
    _make_not_null_column("fingerprint", Text),
    _make_not_null_column("finished_at", Double),
    _make_not_null_column("network", LargeBinary),
    _make_not_null_column("history", LargeBinary),
    Column("encoding_overrides", Text),
    Column("held_out_predictions", LargeBinary),
    Column("train_log_loss", Double),
    Column("validation_log_loss", Double),
    Column("test_log_loss", Double),
    Column("test_auc", Double),
    Column("test_balanced_accuracy", Double),
    Column("baseline_log_loss", Double),
    Column("baseline_accuracy", Double),
    Column("baseline_balanced_accuracy", Double),
)

# A cache of `results`, which `results.column_cache` describes. Its rows may be deleted at any time.
result_blocks = Table(
    "result_blocks",
    metadata,
    Column("variant_id", Integer, ForeignKey("variants.id", ondelete="CASCADE"), primary_key=True),
    Column("first_seed", BigInteger, primary_key=True, autoincrement=False),
    _make_not_null_column("payload", LargeBinary),
)

encodings = Table(
    "encodings",
    metadata,
    _make_variant_key_column(),
    Column("seed", BigInteger, primary_key=True, autoincrement=False),  # −1: shared by every seed
    _make_not_null_column("body", JSON),
)

leases = Table(
    "leases",
    metadata,
    Column("token", Text, primary_key=True),
    _make_not_null_column("job_id", Text, ForeignKey("jobs.id", ondelete="CASCADE")),
    _make_not_null_column("worker_id", Text),
    _make_not_null_column("pid", Integer),
    _make_not_null_column("expires_at", Double),
    _make_not_null_column("run_count", Integer, server_default="0"),
)

workers = Table(
    "workers",
    metadata,
    Column("id", Text, primary_key=True),
    _make_not_null_column("host", Text),
    _make_not_null_column("pid", Integer),
    _make_not_null_column("release", Text),
    _make_not_null_column("engine_version", Integer),
    _make_not_null_column("slots", Integer),
    _make_not_null_column("queues", JSON),
    Column("trouble", Text),
    _make_not_null_column("last_seen", Double),
)

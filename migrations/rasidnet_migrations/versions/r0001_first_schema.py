"""The first schema."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

from rasidnet_migrations.views import SUCCESS_RATES

revision = "0001"
down_revision = None


def _make_not_null_column(name: str, *args: Any) -> sa.Column[Any]:
    return sa.Column(name, *args, nullable=False)


def _make_run_key_columns() -> list[sa.Column[Any]]:
    return [
        sa.Column("variant_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("seed", sa.BigInteger, primary_key=True, autoincrement=False),
    ]


def upgrade() -> None:
    service = op.create_table(
        "service",
        sa.Column("identity", sa.Text, primary_key=True),
        _make_not_null_column("swept_at", sa.Double),
    )
    op.bulk_insert(service, [{"identity": secrets.token_hex(6), "swept_at": 0.0}])
    op.create_table(
        "datasets", sa.Column("hash", sa.Text, primary_key=True), _make_not_null_column("header", sa.JSON)
    )
    op.create_table(
        "dataset_chunks",
        sa.Column("hash", sa.Text, sa.ForeignKey("datasets.hash", ondelete="CASCADE"), primary_key=True),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        _make_not_null_column("payload", sa.LargeBinary),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        _make_not_null_column("owner", sa.Text),
        _make_not_null_column("created_at", sa.Double),
        _make_not_null_column("problem", sa.Text),
        sa.Column("goal", sa.Double),
        _make_not_null_column("first_seed", sa.BigInteger),
        _make_not_null_column("seeds", sa.Integer),
        _make_not_null_column("spec", sa.JSON),
        _make_not_null_column("protocol", sa.JSON),
        sa.Column("dataset", sa.Text, sa.ForeignKey("datasets.hash")),
        sa.Column("test_dataset", sa.Text, sa.ForeignKey("datasets.hash")),
        _make_not_null_column("engine_version", sa.Integer),
        _make_not_null_column("release", sa.Text),
        _make_not_null_column("plugins", sa.JSON),
        sa.Column("queue", sa.Text),
    )
    op.create_table(
        "variants",
        sa.Column("id", sa.Integer, primary_key=True),
        _make_not_null_column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE")),
        _make_not_null_column("name", sa.Text),
        _make_not_null_column("method", sa.Text),
        _make_not_null_column("settings", sa.JSON),
        sa.Column("seconds_per_run", sa.Double),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_variants_job_id", "variants", ["job_id"])
    op.create_table(
        "runs",
        *_make_run_key_columns(),
        _make_not_null_column("state", sa.Text),
        sa.Column("outcome", sa.Text),
        sa.Column("token", sa.Text),
        sa.Column("batch_limit", sa.Integer),
        sa.Column("deaths", sa.Integer),
        sa.Column("error", sa.Text),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_runs_state", "runs", ["variant_id", "state", "seed", "outcome"])
    op.create_table(
        "results",
        *_make_run_key_columns(),
        *(
            sa.Column(name, sa.Double)
            for name in ("train_arv", "train_mse", "validation_arv", "test_arv", "test_mse", "test_accuracy")
        ),
        _make_not_null_column("parameters", sa.Integer),
        _make_not_null_column("architecture", sa.Text),
        _make_not_null_column("product_units", sa.Integer),
        _make_not_null_column("iterations", sa.BigInteger),
        _make_not_null_column("evaluations", sa.BigInteger),
        _make_not_null_column("cpu_seconds", sa.Double),
        _make_not_null_column("fingerprint", sa.Text),
        _make_not_null_column("finished_at", sa.Double),
        _make_not_null_column("network", sa.LargeBinary),
        _make_not_null_column("history", sa.LargeBinary),
    )
    op.create_table("encodings", *_make_run_key_columns(), _make_not_null_column("body", sa.JSON))
    op.create_table(
        "leases",
        sa.Column("token", sa.Text, primary_key=True),
        _make_not_null_column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE")),
        _make_not_null_column("variant_id", sa.Integer),
        _make_not_null_column("worker_id", sa.Text),
        _make_not_null_column("pid", sa.Integer),
        _make_not_null_column("expires_at", sa.Double),
    )
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        _make_not_null_column("host", sa.Text),
        _make_not_null_column("pid", sa.Integer),
        _make_not_null_column("release", sa.Text),
        _make_not_null_column("engine_version", sa.Integer),
        _make_not_null_column("slots", sa.Integer),
        _make_not_null_column("queues", sa.JSON),
        sa.Column("trouble", sa.Text),
        _make_not_null_column("last_seen", sa.Double),
    )
    op.execute(SUCCESS_RATES)

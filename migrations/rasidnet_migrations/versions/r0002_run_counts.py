"""The schema of version 0.2.0."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

_RUN_COUNT_CONDITIONS = {
    "run_count": "true",
    "done_count": "state = 'done'",
    "success_count": "outcome = 'goal'",
    "error_count": "state = 'error'",
    "cancelled_count": "state = 'cancelled'",
}


def _add_run_counts() -> None:
    for name, condition in _RUN_COUNT_CONDITIONS.items():
        op.add_column("variants", sa.Column(name, sa.Integer, nullable=False, server_default="0"))
        count = f"SELECT count(*) FROM runs WHERE runs.variant_id = variants.id AND {condition}"
        op.execute(f"UPDATE variants SET {name} = ({count})")


def _let_leases_span_variants() -> None:
    op.execute("DELETE FROM leases")
    op.execute("UPDATE runs SET state = 'queued', token = NULL WHERE state = 'running'")
    op.drop_column("leases", "variant_id")
    op.add_column("leases", sa.Column("run_count", sa.Integer, nullable=False, server_default="0"))


def _track_failures_by_worker() -> None:
    op.drop_column("runs", "batch_limit")
    op.add_column("runs", sa.Column("failed_on", sa.Text))


def _add_experiments() -> None:
    op.create_table(
        "experiments",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("name", sa.Text),
        sa.Column("owner", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("spec", sa.JSON, nullable=False),
    )
    op.create_table(
        "experiment_jobs",
        sa.Column(
            "experiment_id", sa.Text, sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column(
            "job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, unique=True
        ),
    )


def _add_calibration_and_class_metrics() -> None:
    op.add_column("results", sa.Column("encoding_overrides", sa.Text))
    op.add_column("results", sa.Column("held_out_predictions", sa.LargeBinary))
    for name in (
        *("train_log_loss", "validation_log_loss", "test_log_loss", "test_auc", "test_balanced_accuracy"),
        *("baseline_log_loss", "baseline_accuracy", "baseline_balanced_accuracy"),
    ):
        op.add_column("results", sa.Column(name, sa.Double))


def _add_result_blocks() -> None:
    op.create_table(
        "result_blocks",
        sa.Column(
            "variant_id", sa.Integer, sa.ForeignKey("variants.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("first_seed", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("payload", sa.LargeBinary, nullable=False),
    )


def upgrade() -> None:
    _add_run_counts()
    _let_leases_span_variants()
    _track_failures_by_worker()
    _add_experiments()
    _add_result_blocks()
    _add_calibration_and_class_metrics()

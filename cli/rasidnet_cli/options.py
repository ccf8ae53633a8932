"""Options that several commands share."""

import functools
from collections.abc import Callable
from typing import Any

import click

from rasidnet_cli import completion, terminal

type Command = Callable[..., Any]


def _compose_decorators(*decorators: Callable[[Command], Command]) -> Callable[[Command], Command]:
    return lambda command: functools.reduce(lambda inner, wrap: wrap(inner), reversed(decorators), command)


connection_options = _compose_decorators(
    click.option("--db", metavar="URL", help="The database. [RASIDNET_DATABASE_URL, or ./rasidnet.db]"),
    click.option("--broker", metavar="URL", help="Redis, for queued jobs. [RASIDNET_BROKER_URL]"),
)
job_argument = click.argument("job", shell_complete=completion.complete_jobs)
jobs_argument = click.argument(
    "jobs", metavar="JOB...", nargs=-1, required=True, shell_complete=completion.complete_jobs
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
force_option = click.option("--force", is_flag=True, help="Replace a file that exists.")
variant_option = click.option("--variant", metavar="NAME", help="One of the job's variants.")
label_option = click.option(
    "--label",
    type=(str, str),
    multiple=True,
    callback=lambda _context, _parameter, pairs: dict(pairs) or None,
    metavar="VARIANT TEXT",
    help="Show this text in place of the variant's name. Repeatable.",
)
run_options = _compose_decorators(
    job_argument,
    click.option("--seed", type=int, help="Which run. [the best by validation or training error]"),
    variant_option,
)
processes_option = click.option(
    "--processes", type=int, metavar="N", help="Train this many at once. [all cores]"
)

format_option = click.option(
    "--format",
    type=click.Choice(["text", "markdown", "csv", "latex"], case_sensitive=False),
    help="How to write the tables. [text]",
)
criterion_options = _compose_decorators(
    click.option(
        "--goal",
        type=float,
        metavar="ARV",
        help="Evaluate the stored histories at this training ARV. [the job's goal]",
    ),
    click.option(
        "--test-goal", type=float, metavar="ARV", help="Evaluate the final networks at this test ARV."
    ),
    click.option(
        "--max-parameters",
        type=int,
        metavar="N",
        help="Count only networks of at most this size as successes.",
    ),
)


def check_output_format(as_json: bool, format: str | None) -> None:
    if as_json and format:
        raise click.UsageError("Give --format or --json, not both.")


def with_client(command: Command) -> Command:
    """Adds --db and --broker, which may also come before the command, and passes a Client first."""

    @connection_options
    @functools.wraps(command)
    def call_with_client(db: str | None, broker: str | None, **options: Any) -> Any:
        from rasidnet import Client

        terminal.configure_logging()
        root_options = click.get_current_context().find_root().params
        with Client(db or root_options["db"], broker or root_options["broker"]) as client:
            return command(client, **options)

    return call_with_client


def _parse_settings(
    context: click.Context, option: click.Parameter, assignments: tuple[str, ...]
) -> dict[str, list[str]]:
    settings: dict[str, list[str]] = {}
    for assignment in assignments:
        key, _, values = assignment.partition("=")
        if not values or "=" in values:
            raise click.BadParameter(
                f"{assignment!r} is not KEY=VALUE[,VALUE...]; give each key its own --set."
            )
        settings.setdefault(key.strip(), []).extend(value.strip() for value in values.split(","))
    return settings


def _make_column_option(name: str, help_text: str) -> Callable[[Command], Command]:
    return click.option(name, multiple=True, metavar="COLUMN", help=help_text)


file_options = _compose_decorators(
    click.option("--sheet", metavar="NAME", help="Which sheet of a workbook."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, if it is ambiguous."),
    click.option(
        "--separator", metavar="CHARACTER", help="What separates cells; also `tab` or `space`. [detected]"
    ),
    click.option("--header-row", metavar="N|none", help="The row that holds the column names. [detected]"),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="A further marker of a missing value. Repeatable."
    ),
)

table_options = _compose_decorators(
    _make_column_option("--target", "What to predict, by name or 1-based number. Repeatable."),
    _make_column_option("--input", "Predict from these columns only. Repeatable."),
    _make_column_option("--ignore", "Leave a column out. Repeatable."),
    _make_column_option("--category", "Treat a column of numbers as categories. Repeatable."),
    click.option(
        "--group",
        metavar="COLUMN",
        help="Keep rows with the same value together in the split. [a repeating ID]",
    ),
    click.option("--weight", metavar="COLUMN", help="Each row's weight in the error."),
    click.option(
        "--task", type=click.Choice(["regression", "classification"]), help="[inferred from the target]"
    ),
    click.option(
        "--lags", type=int, metavar="N", help="A time series: predict each row from the N before it."
    ),
    file_options,
    click.option("--test", metavar="FILE", help="A table of test rows, instead of a fraction of the first."),
    click.option(
        "--test-sheet", metavar="NAME", help="The sheet of test rows, in --test or in the same workbook."
    ),
    click.option("--folds", type=int, metavar="K", help="Cross-validate: each seed tests on one of K folds."),
    click.option(
        "--test-fraction", type=float, metavar="F", help="The fraction of rows kept for testing. [0.2]"
    ),
    click.option(
        "--validation-fraction",
        type=float,
        metavar="F",
        help="The fraction of the rest used for early stopping. [0.15; 0 with a goal]",
    ),
    click.option("--split-seed", type=int, metavar="S", help="Which split of the rows. [0]"),
)

training_options = _compose_decorators(
    click.option("--first-seed", type=int, metavar="S", help="Where the seeds start. [0]"),
    click.option(
        "--method",
        shell_complete=completion.complete_methods,
        multiple=True,
        metavar="NAME",
        help="Repeatable. [hybrid; rasid for gabor, parity and hwang]",
    ),
    click.option(
        "--set",
        "settings",
        multiple=True,
        callback=_parse_settings,
        metavar="[METHOD.]KEY=VALUE,...",
        help="A setting that `rasidnet methods NAME` lists; several values make a grid. Repeatable.",
    ),
    click.option("--goal", metavar="ARV", help="Succeed at this training ARV; `none` for no goal."),
    click.option("--goal-rmse", type=float, metavar="E", help="The goal, in the target's own units."),
    click.option("--max-parameters", type=int, metavar="N", help="How large a network may grow."),
    click.option("--formula", metavar="EXPRESSION", help="In place of PROBLEM, such as 'x*sin(y)^2'."),
    click.option(
        "--range", multiple=True, metavar="NAME=LOW:HIGH", help="One for each input of the formula."
    ),
    click.option("--test-range", multiple=True, metavar="NAME=LOW:HIGH", help="For its test rows. [--range]"),
    click.option("--rows", type=int, metavar="N", help="The formula's training rows. [500]"),
    click.option(
        "--noise", type=float, metavar="SD", help="On a formula's or Hwang function's training rows."
    ),
    click.option("--name", metavar="LABEL", help="A label, which other commands accept in place of the ID."),
    click.option(
        "--spec", metavar="FILE.toml", help="Options from a file, as `rasidnet spec JOB` prints them."
    ),
    table_options,
    click.option("--resplit", is_flag=True, default=None, help="Draw a new split for each seed."),
)

job_options = _compose_decorators(
    click.argument(
        "problem",
        metavar="[PROBLEM]...",
        nargs=-1,
        callback=lambda _, __, problems: problems[0] if len(problems) == 1 else problems,
        shell_complete=completion.complete_problems,
    ),
    click.option("--suite", metavar="paper|hwang|arithmetic", help="A built-in set of problems."),
    click.option("--seeds", type=int, metavar="N", help="How many runs of each variant. [20]"),
    click.option(
        "--until-width",
        type=float,
        metavar="W",
        help="Stop a variant once its 95% interval is at most this wide; --seeds is then the maximum.",
    ),
    click.option(
        "--variant", multiple=True, metavar="METHOD,KEY=VALUE,...", help="One exact variant. Repeatable."
    ),
    label_option,
    training_options,
)


def drop_unset_options(options: dict[str, Any]) -> dict[str, Any]:
    """Return only the options that the user typed."""
    return {name: value for name, value in options.items() if value not in (None, (), {})}

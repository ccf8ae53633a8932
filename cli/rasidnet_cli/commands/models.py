"""Commands that read tables, and export and apply models."""

import sys
from typing import TYPE_CHECKING, Any

import click

from rasidnet.export import formats
from rasidnet.text_formatting import format_count
from rasidnet_cli import terminal
from rasidnet_cli.options import (
    drop_unset_options,
    file_options,
    force_option,
    json_option,
    run_options,
    table_options,
    with_client,
)

if TYPE_CHECKING:
    from rasidnet import Client


@click.command("inspect", epilog="Example: rasidnet inspect concrete.csv --target strength")
@click.argument("file")
@table_options
@json_option
@with_client
def inspect_table(client: Client, file: str, as_json: bool, **options: Any) -> None:
    """Show what a job would make of a table, without training.

    It lists each column's type and first values as they were read. It needs no --target.
    """
    summary = client.inspect(file, **drop_unset_options(options))
    if as_json:
        terminal.print_json(summary)
    else:
        terminal.print_fields(summary.format_fields())
        for line in ["", *summary.format_column_lines()] if summary.columns else []:
            terminal.print_line(line)


@click.command("export", epilog="Example: rasidnet export $JOB --ensemble 8 -o model.json")
@run_options
@click.option("--ensemble", type=int, metavar="K", help="The mean of the best K runs.")
@click.option("--max-parameters", type=click.IntRange(1, 10**9), metavar="N", help="Only runs this small.")
@click.option(
    "--all", "export_all", is_flag=True, help="Every run, each to its own file in the directory -o."
)
@click.option("--format", type=click.Choice(list(formats.FORMATS)), help="[by the file's suffix, or json]")
@click.option(
    "--precision",
    type=click.Choice(formats.PRECISIONS),
    default="double",
    help="The floating-point type of C: single is float. [double]",
)
@click.option("-o", "--output", metavar="FILE", help="Where to write. [standard output]")
@force_option
@with_client
def export_model(
    client: Client,
    job: str,
    export_all: bool,
    format: str | None,
    precision: formats.Precision,
    output: str | None,
    force: bool,
    **selection: Any,
) -> None:
    """Write a trained model as JSON, ONNX, Python, C or a formula.

    Every format takes raw columns. Only JSON can be read back, by `predict` and `rasidnet.load`. Of an
    experiment, -o DIRECTORY gets one model for each problem.
    """
    from pathlib import Path  # slow to import, and `--help` imports this module

    output, selection = None if output == "-" else output, drop_unset_options(selection)
    if export_all and (output is None or "seed" in selection or "ensemble" in selection):
        raise click.UsageError("--all needs -o DIRECTORY, and takes neither --seed nor --ensemble.")
    # A file name with a suffix asks for one model, so an experiment is then an error that lists its jobs.
    if output and (export_all or (not Path(output).suffix and len(client.list_job_ids(job)) > 1)):
        export_models = client.export_all if export_all else client.export_best
        paths = export_models(job, output, format, precision=precision, force=force, **selection)
        terminal.print_line(f"Wrote {format_count(len(paths), 'model')} to {output}.")
        return
    format = formats.resolve_format(format, output)
    if output is None:
        if formats.FORMATS[format].binary:
            raise click.UsageError(f"--format {format} is not text, so it needs -o FILE.")
        model = client.model(job, **selection)
        sys.stdout.buffer.write(model.render(format, precision=precision))
    else:
        model = client.export(job, output, format, precision=precision, force=force, **selection)
    print_message = terminal.print_stderr if output is None else terminal.print_line
    lines = ([f"Wrote {output}."] if output else []) + model.format_summary()
    if format == "c":
        lines += model.summarise_c_code(precision, name=Path(output or "model").stem).format_lines()
    for line in lines:
        print_message(line)


@click.command("predict", epilog="Example: rasidnet predict model.json new.csv > predicted.csv")
@click.argument("model")
@click.argument("file")
@file_options
@click.option("--ahead", type=int, default=0, metavar="N", help="Forecast N rows past a time series' end.")
@click.option(
    "--interval", type=float, metavar="P", help="Add prediction intervals of coverage P, such as 0.9."
)
@click.option("-o", "--output", metavar="FILE", help="Where to write. [standard output]")
@force_option
def write_predictions(model: str, file: str, output: str | None, **options: Any) -> None:
    """Apply an exported JSON model to a table.

    Writes CSV: every row of FILE, in order, with the predictions as the last columns. Columns are matched by
    name. FILE may be - for standard input.
    """
    from rasidnet.export.csv_prediction import predict_table

    terminal.configure_logging()
    predict_table(model, file, None if output == "-" else output, **options)

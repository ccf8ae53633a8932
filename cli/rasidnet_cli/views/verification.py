"""The outcome of verifying one run or several."""

from rasidnet.orchestration.bulk_verification import VerificationSummary
from rasidnet.results.verification import VerificationResult
from rasidnet.text_formatting import format_count
from rasidnet_cli import terminal


def _print_mismatches(mismatches: list[VerificationResult]) -> None:
    terminal.print_table(
        ["job", "variant", "seed", "field", "stored", "recomputed"],
        (
            [run.job, run.variant, run.seed, name, str(values["stored"]), str(values["recomputed"])]
            for run in mismatches
            for name, values in run.values.items()
        ),
    )


def show_verification(result: VerificationResult | VerificationSummary, as_json: bool) -> None:
    if as_json:
        terminal.print_json(result)
    elif isinstance(result, VerificationSummary):
        finding = (
            f"{format_count(result.mismatched, 'differs', 'differ')}" if result.mismatched else "all match"
        )
        terminal.print_line(f"Checked {result.checked:,} of {format_count(result.done, 'run')}: {finding}.")
        if result.mismatches:
            _print_mismatches(result.mismatches)
        if result.mismatched > len(result.mismatches):
            terminal.print_line(f"Only the first {len(result.mismatches)} are listed.")
    else:
        finding = (
            f"matches: fingerprint {result.recomputed}"
            if result.matches
            else f"differs in {', '.join(result.differences)}"
        )
        terminal.print_line(f"Seed {result.seed} of {result.variant} {finding}.")
        if not result.matches:
            _print_mismatches([result])
        terminal.print_line("Checked one run only; --all checks every run, and --sample N some.")

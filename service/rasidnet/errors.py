"""The errors that rasidnet raises deliberately. Each message names the cause and the remedy."""

from collections.abc import Iterable

from rasidnet.redaction import redact_passwords

MAX_LISTED_CHOICES = 40


class RasidnetError(Exception):
    """An operation failed. The command line exits with 1. Passwords are removed from the message."""

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_passwords(message))


class InputError(RasidnetError, ValueError):
    """The request or its data cannot be used; nothing was stored. The command line exits with 2."""


class NotFoundError(InputError):
    """The job or the run does not exist."""


class Unavailable(RasidnetError):
    """The database or the broker did not answer. Trying again later may work."""


def make_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> InputError:
    """Return the error for a `name` that is not in `valid_names`, which suggests the closest match."""
    import difflib

    choices = list(valid_names)
    choices_by_key = {choice.casefold(): choice for choice in choices}
    matches = difflib.get_close_matches(name.casefold(), choices_by_key, n=1)
    hint = f"Did you mean {choices_by_key[matches[0]]!r}? " if matches else ""
    separator = "; " if any("," in choice for choice in choices) else ", "
    listed = separator.join(choices[:MAX_LISTED_CHOICES] + ["…"] * (len(choices) > MAX_LISTED_CHOICES))
    return InputError(f"Unknown {kind} {name!r}. {hint}Choose from: {listed}.")

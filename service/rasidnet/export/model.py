"""The public model class, which adds saving and loading to prediction."""

from pathlib import Path
from typing import TYPE_CHECKING

from rasidnet.atomic_files import PathLike, write_file_atomically
from rasidnet.export import formats
from rasidnet.export.formats.model_file import read_model
from rasidnet.inference.predictive_model import PredictiveModel

if TYPE_CHECKING:
    from rasidnet.export.code_summary import CodeSummary


class Model(PredictiveModel):
    """A trained model: one run's network, or the mean of several."""

    def render(
        self, format: str = "json", name: str = "model", *, precision: formats.Precision = "double"
    ) -> bytes:
        """Return the content of the file that `save` writes.

        Args:
            format: `json`, `onnx`, `python`, `c`, `formula` or `latex`.
            name: The prefix of the identifiers in a C file.
            precision: `single` writes C with `float` instead of `double`.

        Raises:
            InputError: `format` is unknown, or does not support `precision`.
        """
        return formats.render(self, format, name, precision)

    def formula(self, *, latex: bool = False) -> str:
        """Return the model's equations as plain text or, with `latex`, as LaTeX."""
        return self.render("latex" if latex else "formula").decode()

    def summarise_c_code(
        self, precision: formats.Precision = "double", *, name: str = "model"
    ) -> CodeSummary:
        """Measure the size of the C export, and its largest deviation from `predict`.

        Args:
            precision: As in `render`.
            name: As in `render`.

        Returns:
            A record with `source_bytes`, `constant_count`, `constant_bytes`, `operation_count`, and
            `deviations`, which maps each output's name to its largest absolute deviation.
        """
        from rasidnet.export.code_summary import summarise_c_code

        return summarise_c_code(self, len(self.render("c", name, precision=precision)), precision)

    def save(
        self,
        path: PathLike,
        format: str | None = None,
        *,
        precision: formats.Precision = "double",
        force: bool = False,
    ) -> None:
        """Write the model to a file, atomically.

        Args:
            path: The file to write.
            format: As in `render`. By default, the suffix of `path` selects it.
            precision: As in `render`.
            force: Whether to replace an existing file.

        Raises:
            InputError: `path` exists, or the format is unknown.
        """
        content = self.render(formats.resolve_format(format, path), Path(path).stem, precision=precision)
        write_file_atomically(path, content, force=force)


def load(path: PathLike) -> Model:
    """Open a JSON model file. Nothing in the file is executed.

    Args:
        path: A file written by `rasidnet export` or `Model.save`.

    Returns:
        The model.

    Raises:
        InputError: The file is missing, is damaged or has a newer format version.
    """
    return read_model(path, Model)

"""The figures of a report. `run_view` and the `*_data` modules compute their data; the `*_plots` draw it.

To add a figure, write a function that returns a `Chart`, list its name here, and map the name to the function
in `registry`. The function takes a `ReportGroup` (a job's variants), a `RunView` or an `ExperimentView`.
"""

from rasidnet.errors import InputError

# In report order. They are defined apart from matplotlib, so that the command line's help can list them.
FIGURE_NAMES = (
    *("rates", "cost", "goals", "history", "trace", "size", "grid", "effects"),
    *("network", "surfaces", "units", "fit", "calibration", "importance"),  # of the best run
)
EXPERIMENT_FIGURE_NAMES = ("rates", "profile", "cost", "problems")


class FigureNotApplicableError(InputError):
    """The figure does not apply to these runs. A report omits it."""

from pathlib import Path

import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from rasidnet import Client
from rasidnet.reporting.figures.report_group import assign_colours
from tests.analysis.factories import insert_fake_job

DB = "rasidnet.db"


def get_legend_colours(figure):
    (legend,) = figure.legends
    return {
        text.get_text(): to_hex(line.get_color())
        for text, line in zip(legend.texts, legend.get_lines(), strict=True)
    }


def test_variant_colour_is_independent_of_rank():
    ascending, descending = insert_fake_job(DB, "+--", "++-", "+++"), insert_fake_job(DB, "+++", "++-", "+--")
    with Client() as client:
        figures = [client.plot(ascending, figure=name) for name in ("cost", "history", "size")]
        colours = get_legend_colours(client.plot(descending))
        rate_axes = client.plot(ascending, figure="rates").axes[0]
    assert len(set(colours.values())) == 3
    assert all(get_legend_colours(figure) == colours for figure in figures)
    assert (
        to_hex(figures[0].axes[0].lines[0].get_color())
        == to_hex(rate_axes.lines[0].get_color())
        == colours["window=3"]
    )


def test_plot_returns_figure_with_size_labels_and_cost_axis(cli):
    job = insert_fake_job(DB, "++-", "+--")
    with Client() as client:
        figure = client.plot(job, size=(3.5, 2.5), cost="cpu_seconds", label={"window=1": "Ours"})
        across_methods = client.plot(insert_fake_job(DB, "+", "+", method=["hybrid", "rasid"], settings={}))
    assert isinstance(figure, Figure) and figure.get_size_inches().tolist() == [3.5, 2.5]
    assert "Ours" in get_legend_colours(figure) and figure._repr_svg_().startswith("<?xml")
    assert figure.axes[0].get_xlabel() == across_methods.axes[0].get_xlabel() == "CPU seconds"
    assert figure.axes[0].lines[0].get_xdata()[1] == pytest.approx(0.1)
    cli("plot", job, "--size", "3.5x2.5", "-o", "a.svg")
    assert 'width="252pt" height="180pt"' in Path("a.svg").read_text("utf-8")
    for size in "3.5", "0x2", "nanx2", "3x4000":
        assert "--size must be" in cli("plot", job, "--size", size, "-o", "b.svg", status=2).err


def test_plot_warns_if_its_rows_do_not_fit_the_size(cli):
    job = insert_fake_job(DB, *["+-"] * 16)
    result = cli("plot", job, "--figure", "rates", "--size", "3.5x2", "-o", "rates.svg")
    assert "needs a height of about 4.8 inches" in result.err


def test_one_table_in_latex_uses_booktabs(cli):
    job = insert_fake_job(DB, "++-", "+--", label={"window=1": "α & 5%"})
    lines = cli("stats", job, "--format", "latex", "--table", "rates").out.splitlines()
    assert [lines[index] for index in (0, 1, 3, 6, 7)] == [
        r"\begin{tabular}{lrrr}",
        r"\toprule",
        r"\midrule",
        r"\bottomrule",
        r"\end{tabular}",
    ]
    assert lines[4].startswith(r"$\alpha$ \& 5\% ") and len(lines) == 8
    assert "Choose from: ranking, tests" in cli("compare", job, "--table", "rates", status=2).err


def test_run_charts_show_the_requested_run():
    with Client() as client:
        job = client.run("parity-3", seeds=2, processes=1).job
        charts = {chart.name: chart for chart in client.render_run_charts(job, 1)}
        assert client.render_charts(job, insert_fake_job(DB, "+")) == []
    assert {"history", "network", "fit", "importance"} <= set(charts) and charts[
        "network"
    ].caption.startswith("Seed 1 ")
    assert not any("best" in chart.title + chart.caption for chart in charts.values())


@pytest.mark.parametrize("variant_count", [9, 21, 100])
def test_colours_are_distinct_and_independent_of_the_plotted_variants(variant_count):
    names = list(map(str, range(variant_count)))
    first, second = assign_colours(names, names[:7]), assign_colours(names, names[2:9])
    assert all(first[name] == second[name] for name in names[2:7])
    plotted_names = names[::21]
    assert len({assign_colours(names, plotted_names)[name] for name in plotted_names}) == len(plotted_names)

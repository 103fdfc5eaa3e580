import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from support import ROOT

from visionscore import plot
from visionscore.utils.recorders.figures import style

THRESHOLDS = np.linspace(0, 1, 256)


def save_curves(heights, datasets=("A", "B")):
    """Each method's precision and F-measure are constant, at its value in `heights`."""
    methods = {
        name: {
            "recall": 1 - THRESHOLDS / 3,
            "precision": THRESHOLDS * 0 + y,
            "fmeasure": THRESHOLDS * 0 + y,
        }
        for name, y in heights.items()
    }
    np.save("curves.npy", dict.fromkeys(datasets, methods))


@pytest.fixture
def run_plot(monkeypatch):
    """Run plot.py, and return the figure that it saved."""
    figures, save_figure = [], Figure.savefig

    def record_figure(figure, *args, **kwargs):
        figures.append(figure)
        save_figure(figure, *args, **kwargs)

    monkeypatch.setattr(Figure, "savefig", record_figure)

    def run_and_get_figure(*flags, source=("--curves-npys", "curves.npy")):
        assert plot.main([*source, *map(str, flags)]) == 0
        return figures[-1]

    return run_and_get_figure


def list_labels(legend):
    return [text.get_text() for text in legend.get_texts()]


def test_pr_plot_uses_conventional_ranges_for_high_scores(run_plot):
    save_curves({"x": 0.9, "y": 0.95})

    axes = run_plot().axes[0]

    assert Path("pr.pdf").exists()
    assert [tick.get_text() for tick in axes.get_xticklabels()][::5] == ["0.50", "1.00"]
    assert axes.get_yticks().tolist() == pytest.approx([0.7, 0.76, 0.82, 0.88, 0.94, 1])
    assert (axes.get_xlabel(), axes.get_ylabel(), axes.get_title()) == ("Recall", "Precision", "A")


def test_y_range_is_lowered_for_low_scores(run_plot):
    save_curves({"x": 0.9, "weak": 0.35})

    assert run_plot("--mode", "fm").axes[0].get_ylim()[0] == pytest.approx(0.3)


@pytest.mark.parametrize("method_count", [3, 20])
def test_legend_covers_no_curve_and_colors_are_distinct(run_plot, method_count):
    save_curves({f"net{index}": y for index, y in enumerate(np.linspace(0.62, 0.99, method_count))})

    figure = run_plot("--mode", "fm", "--save-name", "f.png")

    figure.draw_without_rendering()
    axes = figure.axes[-1]
    box = (axes.get_legend() or figure.legends[0]).get_window_extent()
    for line in axes.lines:
        assert not box.count_contains(axes.transData.transform(line.get_xydata()))
    assert len({to_hex(line.get_color()) for line in axes.lines}) == method_count


def test_our_methods_are_red_thick_and_on_top(run_plot):
    save_curves(dict.fromkeys("abcdef", 0.9))

    *our_lines, other_line = run_plot("--our-methods", *"abcde").axes[0].lines

    assert [line.get_linestyle() for line in our_lines] == ["-", "--", "-.", ":", "-"]
    assert {line.get_color() for line in our_lines} == {style.HIGHLIGHT_COLOR}
    assert our_lines[0].get_linewidth() > other_line.get_linewidth() == 3
    assert our_lines[0].get_zorder() > other_line.get_zorder()


def test_legend_escapes_stored_names(run_plot):
    save_curves({"_hidden": 0.9, r"$\oops$": 0.95})

    assert list_labels(run_plot().axes[0].get_legend()) == ["_hidden", r"\$\oops\$"]


def test_aliases_select_order_and_label(run_plot, capsys):
    save_curves({"x": 0.9, "y": 0.95, "z": 0.99})
    Path("alias.yaml").write_text("dataset: {B: Second}\nmethod: {z: 'Z$_1$', x: X, gone: G}")

    (axes,) = run_plot("--alias-yaml", "alias.yaml").axes

    assert (axes.get_title(), list_labels(axes.get_legend())) == ("Second", ["Z$_1$", "X"])
    assert "does not list them: y" in capsys.readouterr().err


def test_layout_flags_combine_with_style_sheet(run_plot):
    save_curves({"x": 0.9}, datasets="ABCD")
    sheet = ROOT / "examples" / "two_row_style.yml"

    figure = run_plot("--style-cfg", sheet, "--num-rows", 2, "--sharey", "--separated-legend")

    assert figure.get_size_inches().tolist() == [16, 8]
    assert [axes.get_ylabel() for axes in figure.axes] == ["Precision", "", "", "Precision", ""]
    assert [bool(axes.get_legend()) for axes in figure.axes] == [False] * 4 + [True]


def test_style_sheet_ignores_yaml_marker_and_prop_cycle(run_plot):
    save_curves({"x": 0.9})
    Path("style.yml").write_text("---\naxes.prop_cycle: 1 / 0\nfigure.figsize: 7,3\n")

    assert run_plot("--style-cfg", "style.yml").get_size_inches().tolist() == [7, 3]


def test_json_record_plots_value_pair_and_quoted_curve(run_plot, masks, score):
    Path("known.json").write_text('{"Paper": {"em": {"x": [0, 1], "y": [0.8, 0.9]}}}')
    outcome = score({"path": "gt/A", "known_scores": "known.json"}, {"path": "good/A"})
    source = ("--records", str(outcome.path))

    points = run_plot("--mode", "maxrecall:mae", source=source).axes[0].lines[0]
    curves = run_plot("--mode", "em", source=source).axes[0]

    assert points.get_xydata().tolist() == [[0.1, 1.0]]
    assert list_labels(curves.get_legend()) == ["M", "Paper (quoted)"]
    assert curves.lines[1].get_xydata().tolist() == [[0, 0.8], [1, 0.9]]


@pytest.mark.parametrize(
    ("flags", "text", "message"),
    [
        ("--mode iou", "", "add `--metric-names iou`"),
        ("--mode roc", "", "available: pr, fm"),
        ("--our-methods nobody", "", "unknown method 'nobody'"),
        ("--alias-yaml file", "dataset: {C: c}", "file: dataset: unknown dataset 'C'"),
        ("--alias-yaml file", r"method: {x: $\oops$}", "file: method.x: "),
        ("--style-cfg file", "font.size: 9\nfigure.figsize: wide", "file: line 2: bad value"),
    ],
)
def test_invalid_input_exits_2_with_message(capsys, flags, text, message):
    save_curves({"x": 0.9})
    Path("file").write_text(text)

    assert plot.main(["--curves-npys", "curves.npy", *flags.split()]) == 2
    assert message in capsys.readouterr().err


def test_legend_shows_partial_coverage(run_plot, masks, score):
    Path("good/A/0.png").unlink()
    outcome = score({"path": "gt/A"}, {"path": "good/A"}, "--missing", "skip")

    axes = run_plot("--mode", "em", source=("--records", str(outcome.path))).axes[0]

    assert list_labels(axes.get_legend()) == ["M (2/3 samples)"]


def test_per_class_curve_with_many_classes_requires_classes_flag(run_plot, capsys):
    pair = {"dataset": "D", "method": "M", "sequence": "all"}
    scores = [
        pair | {"class": f"c{index}", "curves": {"PR": [1, index / 20]}} for index in range(20)
    ]
    Path("r.json").write_text(json.dumps({"version": 1, "scores": [pair, *scores]}))

    assert plot.main(["--records", "r.json", "--mode", "PR"]) == 2
    assert "--classes: choose among c0, c1" in capsys.readouterr().err
    figure = run_plot("--mode", "PR", "--classes", "c10", "c2", source=("--records", "r.json"))
    assert [(axes.get_title(), axes.lines[0].get_ydata()[1]) for axes in figure.axes] == [
        ("D: c10", 0.5),
        ("D: c2", 0.1),
    ]

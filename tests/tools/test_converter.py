import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from visionscore import plot
from visionscore.tools import converter


def convert_to_rows(scores, *flags):
    np.save("metrics.npy", scores)
    assert converter.main(["-i", "metrics.npy", "-o", "table.tex", *flags]) == 0
    return [line for line in Path("table.tex").read_text().splitlines() if line.endswith(r"\\")]


def test_ties_share_rank_and_each_metric_uses_its_direction():
    values = {"a": (0.0, 1.0), "b": (0.101, 0.5), "c": (0.104, 0.5), "d": (0.2, 0.1), "e": (0.3, 0)}
    methods = {name: {"avgber": ber, "sm": sm} for name, (ber, sm) in values.items()}

    assert convert_to_rows({"D": methods}, "--num-bits", "2")[2:] == [
        r" a& \first{0.00}& \first{1.00}\\",
        r" b& \second{0.10}& \second{0.50}\\",
        r" c& \second{0.10}& \second{0.50}\\",
        r" d& \third{0.20}& \third{0.10}\\",
        r" e& 0.30& 0.00\\",
    ]


def test_abbreviated_metric_names_resolve_and_unknown_names_exit_2(capsys):
    scores = {"D": {"a_b&c%": {"maxfmeasure": 0.5, "adpem": 0.25, "mae": 0.1}}}
    Path("good.yaml").write_text("metric_names: [adpE, maxf]")
    Path("bad.yaml").write_text("metric_names: [wfm]")

    rows = convert_to_rows(scores, "-c", "good.yaml")

    assert rows[1:] == [r" & adpE& maxf\\", r" a\_b\&c\%& \first{0.250}& \first{0.500}\\"]
    assert converter.main(["-i", "metrics.npy", "-o", "t.tex", "-c", "bad.yaml"]) == 2
    assert "known: maxfmeasure, adpem, mae" in capsys.readouterr().err


def test_partial_coverage_in_npy_is_marked(masks, run_eval):
    os.remove("good/A/0.png")
    run_eval(*masks.flags, "--missing", "skip", "--metric-names", "mae", "--metric-npy", "m")

    assert converter.main(["-i", "m.npy", "-o", "table.tex"]) == 0

    assert r" good& \first{0.100}$^\dagger$& \first{0.100}\\" in Path("table.tex").read_text()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("flags", [[], ["--transpose"]])
def test_table_with_special_characters_compiles(flags):
    names = ["=1+1", "a_b&c%", "[1] x", "*y", r"\input{x}~^#$", "β-Net"]
    convert_to_rows({"D_1": {name: {"sm": 0.5} for name in names}}, "--contain-table-env", *flags)
    Path("paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs,multirow,graphicx,xcolor}"
        r"\begin{document}\input{table}\end{document}"
    )

    process = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"], capture_output=True, input=b""
    )

    assert process.returncode == 0, process.stdout[-800:]


def test_intervals_and_significance_appear_in_latex(masks, run_eval):
    masks.write(["A"], {"good": 1, "poor": 3}, images=6)
    outcome = run_eval(*masks.flags, "--metric-names=mae", "--intervals", "--compare-to=poor")

    assert converter.main(["-i", str(outcome.path), "-o", "table.tex"]) == 0

    lines = Path("table.tex").read_text().splitlines()
    assert r" good& \first{0.100}$^*$ {\scriptsize [0.100, 0.100]}\\" in lines
    assert r" poor& \second{0.300} {\scriptsize [0.300, 0.300]}\\" in lines
    assert "%% A: $^*$ differs from poor (p < 0.05)" in lines


@pytest.mark.parametrize(
    ("dataset", "message"),
    [
        ({"path": "gt/A", "mask_threshold": 10}, "its option mask_threshold differs"),
        ({"path": "poor/A"}, "its ground truth differs"),
    ],
)
def test_converter_and_plot_reject_records_with_different_protocols(
    masks, score, capsys, dataset, message
):
    records = [str(score(d, {"path": "good/A"}).path) for d in ({"path": "gt/A"}, dataset)]

    assert converter.main(["-i", *records, "-o", "table.tex"]) == 2
    assert plot.main(["--records", *records]) == 2
    assert capsys.readouterr().err.count(message) == 2

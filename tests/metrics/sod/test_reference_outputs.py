"""Compares the output files with those that PySODEvalToolkit wrote for the case default-metrics."""

from pathlib import Path

import numpy as np
import pytest
from openpyxl import load_workbook
from support import CASES, unpack_case

from visionscore import plot
from visionscore.tools import converter

REFERENCE_DIRECTORY = CASES / "sod" / "reference-outputs"


@pytest.fixture
def _write_outputs(run_eval):
    flags = "--record-txt results.txt --record-xlsx results.xlsx --metric-npy metrics"
    run_eval(*unpack_case("sod/default-metrics"), *flags.split(), "--curves-npy", "curves.npy")


def read_actual_and_expected(name, read_file):
    return read_file(Path(name)), read_file(REFERENCE_DIRECTORY / name)


def load_npy(path):
    stored = np.load(path, allow_pickle=True).item()
    return {
        (name, method): methods[method] for name, methods in stored.items() for method in methods
    }


@pytest.mark.usefixtures("_write_outputs")
def test_text_log_matches_reference_except_date():
    actual, expected = read_actual_and_expected(
        "results.txt", lambda path: path.read_text().splitlines()
    )

    assert actual[1].startswith(" ========>> Date: ")
    assert actual[:1] + actual[2:] == expected[:1] + expected[2:]


@pytest.mark.usefixtures("_write_outputs")
def test_workbook_cells_match_reference():
    actual, expected = read_actual_and_expected(
        "results.xlsx", lambda path: list(load_workbook(path)["Results"].values)
    )

    assert actual == expected


@pytest.mark.usefixtures("_write_outputs")
def test_metrics_npy_matches_reference_after_rounding():
    actual, expected = read_actual_and_expected("metrics.npy", load_npy)

    assert actual.keys() == expected.keys()
    for pair, values in actual.items():
        assert [(key, np.round(value, 3)) for key, value in values.items()] == [
            *expected[pair].items()
        ]
        assert {type(value) for value in values.values()} == {float}


@pytest.mark.usefixtures("_write_outputs")
def test_curves_npy_matches_reference_and_holds_lists():
    actual, expected = read_actual_and_expected("curves.npy", load_npy)

    assert actual.keys() == expected.keys()
    for pair, curves in actual.items():
        assert curves.keys() == expected[pair].keys()
        for key, curve in curves.items():
            assert type(curve) is list
            assert curve == pytest.approx(list(expected[pair][key]), abs=1e-9)


@pytest.mark.usefixtures("_write_outputs")
@pytest.mark.parametrize("source", [Path(), REFERENCE_DIRECTORY])
@pytest.mark.parametrize("name", ["table.tex", "table-transposed.tex"])
def test_latex_table_matches_reference_except_escaped_names(source, name):
    flags = ["-i", source / "metrics.npy", "-c", REFERENCE_DIRECTORY / "table.yaml", "-o", name]
    flags.append("--contain-table-env")
    if "transposed" in name:
        flags.append("--transpose")

    assert converter.main(list(map(str, flags))) == 0

    actual, expected = read_actual_and_expected(
        name, lambda path: path.read_text().splitlines()[1:]
    )
    assert all(line.startswith(r"\providecommand") for line in actual[:3])
    assert actual[3:] == [line.replace("Set-B", r"Set\_B") for line in expected]


def test_plot_and_converter_read_reference_npy_files():
    assert plot.main(["--curves-npy", str(REFERENCE_DIRECTORY / "curves.npy"), "--mode", "em"]) == 0
    assert (
        converter.main(["-i", str(REFERENCE_DIRECTORY / "video-metrics.npy"), "-o", "video.tex"])
        == 0
    )

    assert Path("em.pdf").read_bytes().startswith(b"%PDF")
    assert r"\first{0." in Path("video.tex").read_text()

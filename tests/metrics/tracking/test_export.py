"""TrackEval's result files and plots, from --record-dir and plot.py."""

from pathlib import Path

import numpy as np
import pytest
from support import unpack_case

from visionscore import plot
from visionscore.metrics.tracking import figures

LAYOUT_CASE = "tracking/motchallenge-trackeval-layout"
ONE_BOX = [[1, 1, 0, 0, 10, 10, 1, 1]]


def test_record_dir_files_match_trackeval_files(run_eval):
    flags = unpack_case(LAYOUT_CASE)

    run_eval(*flags, "--metric-names", "hota", "clear", "identity", "--record-dir", "out")

    def read_files(file_name):
        return [Path(directory, file_name).read_bytes() for directory in ("out/MOT17/A", "reports")]

    summary, expected_summary = read_files("pedestrian_summary.txt")
    assert summary == expected_summary
    cells, expected_cells = (
        np.array([line.split(b",") for line in content.split(b"\r\n")[:-1]])
        for content in read_files("pedestrian_detailed.csv")
    )
    assert (cells[0] == expected_cells[0]).all()
    assert (cells[:, 0] == expected_cells[:, 0]).all()
    assert cells[1:, 1:].astype(float) == pytest.approx(expected_cells[1:, 1:].astype(float))
    assert len(list(Path("out/MOT17/A").iterdir())) == 2


def test_record_dir_escapes_path_separators_and_spreadsheet_formulas(mot):
    mot.write_sequence(ONE_BOX, ONE_BOX, "=1+1", length=1)

    mot.evaluate("--record-dir", "out", class_names={1: "../up"})

    assert "\n'=1+1," in Path("out/D/M/%2E.%2Fup_detailed.csv").read_text()


def test_notes_file_exists_only_for_non_default_similarity(mot):
    notes_path = Path("out/D/M/visionscore_notes.txt")
    mot.write_sequence(ONE_BOX, ONE_BOX, length=1)

    mot.evaluate("--record-dir", "out", similarity="giou")
    assert notes_path.read_text() == "similarity: giou\n"
    mot.evaluate("--record-dir", "out")
    assert not notes_path.exists()


def test_plot_writes_trackeval_figures_for_scored_keys_only(run_eval, monkeypatch):
    monkeypatch.setattr(figures, "_COMPARISONS", ["AssA:DetA", "HOTA:LocA", "HOTA:MOTA"])
    record_path = run_eval(*unpack_case(LAYOUT_CASE), "--metric-names", "hota").path

    for mode in ("alpha", "trackeval"):
        assert plot.main(["--records", str(record_path), "--mode", mode]) == 0

    stems = ["A/pedestrian_plot", "B/pedestrian_plot"]
    stems += ["pedestrian/AssA_vs_DetA_(HOTA)", "pedestrian/HOTA_vs_LocA"]
    directory = Path("trackeval/MOT17")
    expected_paths = {directory / f"{stem}.{suffix}" for stem in stems for suffix in ("pdf", "png")}
    assert set(directory.glob("*/*")) == expected_paths
    assert Path("alpha.pdf").read_bytes().startswith(b"%PDF")


def test_contour_formulas_give_third_score_from_both_axes():
    # TP = 2, FN = 2 and FP = 6 give recall 50%, precision 25% and accuracy 20%.
    assert figures._CONTOURS["DetPr:DetRe"][1](50, 25) == pytest.approx(20)
    assert figures._CONTOURS["AssA:DetA"][1](40, 90) == pytest.approx(60)
    assert figures._CONTOURS["HOTA(0):LocA(0)"][1](50, 80) == pytest.approx(40)

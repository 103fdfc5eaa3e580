"""Detection of the tracking format from --gt and --pred, without configs."""

from pathlib import Path

import pytest
from reference.box_tracking_data import CASES_BY_FORMAT, GT_ROWS, format_rows, unpack_format_case
from support import CASES, case_names, unpack_case

from visionscore.metrics.tracking import create_discoverer

# Each has the same files as a more common format.
FORMATS_REQUIRING_FLAG = ("headtracking", "personpath22", "tao_ow")
AMBIGUOUS_DEFAULT_FORMATS = ("motchallenge", "mots", "tao")


@pytest.mark.parametrize("gt_path", ["gt/walk/gt/gt.txt", "gt/walk", "labels.txt"])
def test_single_sequence_is_scored_from_two_paths(mot, run_eval, gt_path):
    mot.write_sequence(GT_ROWS, "", length=8)
    Path("labels.txt").write_text(format_rows(GT_ROWS))
    Path("tracker.txt").write_text(format_rows(GT_ROWS[:7]))

    outcome = run_eval("--gt", gt_path, "--pred", "tracker.txt")

    assert outcome.values(method="tracker")["MOTA"] == pytest.approx(1 / 3)


@pytest.mark.parametrize("format_name", CASES_BY_FORMAT)
def test_each_format_is_scored_from_two_paths(run_eval, format_name):
    gt_path, pred_path, expected_hota = unpack_format_case(format_name)
    flags = ["--format", format_name] if format_name in FORMATS_REQUIRING_FLAG else []

    outcome = run_eval(
        "--gt", f"./{gt_path}", "--pred", pred_path, "--metric-names", "hota", *flags
    )

    dataset = next(iter(outcome.results["datasets"]))
    assert outcome.values(dataset=dataset)["HOTA"] == pytest.approx(expected_hota)
    has_ambiguity_notice = f"assuming {format_name}" in outcome.err
    assert has_ambiguity_notice == (format_name in AMBIGUOUS_DEFAULT_FORMATS)


def test_discoverer_matches_no_file_of_another_task(monkeypatch, tmp_path):
    other_cases = [name for name in case_names() if not name.startswith("tracking")]
    for name in other_cases:
        (tmp_path / name).mkdir(parents=True)
        monkeypatch.chdir(tmp_path / name)
        unpack_case(name)
    paths = [path for path in tmp_path.glob("*/*/**/*") if path.suffix != ".png"]

    assert len(paths) > len(other_cases) > len(list(CASES.iterdir()))
    assert [path for path in paths if create_discoverer().find_datasets(path, {})] == []

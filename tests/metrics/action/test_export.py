"""Exported reports, timelines, and the files that ship with the task."""

import csv
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from msgspec import convert
from support import ROOT

from visionscore.metrics import action as action_task
from visionscore.metrics.action import export
from visionscore.metrics.action.figures import draw_threshold_curve, draw_timeline
from visionscore.metrics.action.visualization import Bar, SequenceTimeline
from visionscore.utils.config import read_datasets
from visionscore.utils.recorders.figures.selection import Selection
from visionscore.utils.results import Results
from visionscore.utils.visualizations import (
    FALSE_NEGATIVE_COLOR,
    FALSE_POSITIVE_COLOR,
    TRUE_POSITIVE_COLOR,
)

TWO_FOLDS = {
    "gt/a": "1,0,9,5\n2,20,29,-1",
    "gt/b": "1,0,9",
    "run/one/Bounds/a": "1,2,9\n1,20,21",
    "run/two/Bounds/b": "1,0,9",
    "known.yaml": "Paper: {BOD_F1@0.2: 0.25, BOD_F1@0: 0.5, NTtoD@0: 0.4}",
}
BOD_FLAGS = ("--metric-names", "bod")


@pytest.fixture
def timelines(monkeypatch):
    """Record the timelines that the export draws."""
    drawn_timelines = []

    def record_timeline(timeline, color_indices):
        drawn_timelines.append(timeline)
        return draw_timeline(timeline, color_indices)

    monkeypatch.setattr(export, "draw_timeline", record_timeline)
    return drawn_timelines


def list_files(directory):
    return {p.relative_to(directory).as_posix() for p in Path(directory).rglob("*") if p.is_file()}


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as stream:
        return {(row["class"], row["sequence"]): row for row in csv.DictReader(stream)}


def test_run_without_export_writes_no_report(score_action):
    assert score_action(TWO_FOLDS).status == 0
    assert list_files("run") == {"one/Bounds/a", "two/Bounds/b"}


def test_export_writes_reports_for_each_fold_and_for_group(score_action, timelines):
    options = {"export_visual": True, "per_sequence": True, "known_scores": "known.yaml"}

    outcome = score_action(TWO_FOLDS, *BOD_FLAGS, class_names=["=wave", "clap"], **options)

    common_files = {"bod.csv", "summary.txt", "BOD_F1.png", "BOD_F1-NTtoD.png"}
    assert list_files("run/ResultsMultiFold/D") == common_files
    assert list_files("run/one/Results/D") == common_files | {"timelines/a.png"}
    fold_rows = read_csv("run/one/Results/D/bod.csv")
    assert list(fold_rows) == [("all", "all"), ("all", "a"), ("'=wave", "all"), ("clap", "all")]
    assert (fold_rows["all", "a"]["BOD_F1@0"], fold_rows["clap", "all"]["NTtoD@0"]) == ("0.5", "")
    assert read_csv("run/ResultsMultiFold/D/bod.csv")["all", "folds:std"]["BOD_F1@0"] == "0.25"
    summary = Path("run/ResultsMultiFold/D/summary.txt").read_text(encoding="utf-8")
    assert summary in outcome.out
    assert re.search(r"M +\| +0 \| 75.00 ± 25.00", summary)
    assert re.search(r"Paper \(quoted\) \| +0.2 \| +25.00", summary)
    assert {record["method"] for record in outcome.results["scores"]} == {"M"}
    assert timelines[0].instances == [
        Bar("=wave", 0, 10, 5.5),
        Bar("clap", 20, 30, is_unmatched=True),
    ]
    assert timelines[0].detections == [Bar("=wave", 2, 10), Bar("=wave", 20, 22, is_unmatched=True)]
    assert score_action({}, *BOD_FLAGS, class_names=["=wave", "clap"]).values() == outcome.values()


@pytest.mark.parametrize(
    ("format_name", "files", "csv_name"),
    [
        ("framewise", {"gt/a": "cut", "run.v2/a": "$cut"}, "frame.csv"),
        ("perframe", {"gt/a.npy": np.eye(2), "run.v2/a.npy": np.eye(2)}, "framemap.csv"),
    ],
)
def test_export_of_frame_formats_writes_beside_method(score_action, format_name, files, csv_name):
    score_action(files, method="run.v2", format=format_name, export_visual=True, summary=False)

    file_names = list_files("run.v2-Results/D")
    assert {csv_name, "timelines/a.png"} <= file_names
    assert "summary.txt" not in file_names


def test_export_escapes_path_separators_in_video_id(score_action):
    jump = {"label": "jump", "segment": [1, 2], "score": 1}
    files = {
        "gt": {"database": {"../v": {"subset": "validation", "annotations": [jump]}}},
        "run.json": {"results": {"../v": [jump], "other": [jump]}},
    }

    score_action(files, method="run.json", format="activitynet", export_visual=True)

    assert list_files("run-Results/D") == {"tioumap.csv", "summary.txt", "timelines/%2E.%2Fv.png"}


def test_export_to_unwritable_directory_emits_notice_and_exits_0(score_action):
    files = TWO_FOLDS | {"run/one/Results": ""}  # A file where the directory would be.

    outcome = score_action(files, "--metric-names", "jaccard", export=True)

    assert outcome.status == 0
    assert "a report was not written" in outcome.err
    assert Path("run/two/Results/D/jaccard.csv").exists()


def test_threshold_curve_shows_quoted_values_and_fold_band(score_action):
    outcome = score_action(TWO_FOLDS, *BOD_FLAGS, known_scores="known.yaml")
    results = convert(outcome.results, Results)

    (axes,) = draw_threshold_curve(Selection.from_results(results), "BOD_F1").axes

    assert axes.lines[1].get_xydata().tolist() == [[0, 0.5], [0.2, 0.25]]
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["M", "Paper (quoted)"]
    assert len(axes.collections) == 1


def test_html_report_timelines_color_intervals_by_outcome(score_action, monkeypatch):
    jump = {"label": "jump", "segment": [1, 3], "score": 1}
    late_jump = {"label": "jump", "segment": [5, 7], "score": 5}
    videos = {name: {"subset": "validation", "annotations": [jump]} for name in "uvw"}
    files = {"gt": {"database": videos}, "run": {"results": {"w": [jump, late_jump]}}}
    visualize_samples, timelines = action_task.visualize_samples, {}

    def record_timelines(batch, samples, reader):
        visualizations = visualize_samples(batch, samples, reader)
        timelines.update(zip([sample.name for sample in samples], visualizations, strict=True))
        return visualizations

    monkeypatch.setattr(action_task, "visualize_samples", record_timelines)

    score_action(files, "--record-html", "report.html", format="activitynet")

    assert [row.intervals for row in timelines["u"].rows] == [
        [(1, 3, FALSE_NEGATIVE_COLOR, "jump")],
        [],
    ]
    assert timelines["w"].rows[1].intervals == [
        (5, 7, FALSE_POSITIVE_COLOR, "jump"),
        (1, 3, TRUE_POSITIVE_COLOR, "jump"),
    ]


def test_timeline_draws_overlapping_bars_in_separate_rows():
    bars = [Bar("a", 0, 10), Bar("b", 5, 8)]

    (axes,) = draw_timeline(SequenceTimeline("s", 10, bars, []), {"a": 0, "b": 1}).axes

    first, second = (path.get_extents() for path in axes.collections[0].get_paths())
    assert second.y1 <= first.y0 + 1e-9


def test_demo_protocol_ranks_methods_and_lists_quoted_scores(run_eval, monkeypatch):
    monkeypatch.setattr(export, "save_figure", lambda figure, path: None)
    shutil.copytree(ROOT / "examples/data/action", "demo", ignore=shutil.ignore_patterns("Res*"))

    outcome = run_eval("--protocol", "demo/protocol.txt", "--metric-names", "latency")

    scores = [outcome.values(method=m)["Latency_F1"] for m in ("Baseline", "Strong", "Ours")]
    assert scores == sorted(scores)
    assert "Earlier work (quoted)" in outcome.out


@pytest.mark.usefixtures("remove_plugins")
def test_documented_plugin_gets_classes_folds_and_reports(score_action):
    page = (ROOT / "docs/action-metrics.md").read_text(encoding="utf-8")
    (source,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    flags = "--plugin", "brief.py", "--metric-names", "brief"

    outcome = score_action(
        TWO_FOLDS | {"brief.py": source}, *flags, brief_frames=2, per_sequence=True, export=True
    )

    assert outcome.values() == outcome.values(class_name="1") == {"Brief": 0.25}
    assert outcome.values(sequence="fold:one/a") == {"Brief": 0.5}
    assert read_csv("run/ResultsMultiFold/D/brief.csv")["all", "folds:std"]["Brief"] == "0.25"
    assert "25.00 ± 25.00" in outcome.out


@pytest.mark.parametrize(
    "name", ["activitynet", "breakfast", "chalearn", "50salads", "gtea", "thumos14"]
)
def test_dataset_template_is_valid(name, score_action):
    jump = {"label": "jump", "segment": [1, 2], "score": 1}
    for entry in read_datasets(ROOT / f"configs/datasets/{name}.yaml").values():
        options = entry.without_keys(["path", "sequences", "class_names"]).fields
        format_name, subset = options.get("format", "oad"), options.get("subset", "validation")
        target = np.eye(int(options.get("num_classes", 21)) + 1)
        files = {
            "oad": {"oad/gt/a": "1,0,9", "oad/run/Bounds/a": "1,0,9"},
            "framewise": {"framewise/gt/a": "cut", "framewise/run/a": "cut"},
            "perframe": {"perframe/gt/a.npy": target, "perframe/run/a.npy": target},
            "activitynet": {
                "activitynet/gt": {"database": {"v": {"subset": subset, "annotations": [jump]}}},
                "activitynet/run": {"results": {"v": [jump]}},
            },
        }[format_name]

        outcome = score_action(
            files, method=f"{format_name}/run", path=f"{format_name}/gt", **options
        )

        assert outcome.status == 0, outcome.err

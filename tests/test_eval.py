"""The command eval.py, with configs."""

import json
import os
import signal
from pathlib import Path

import pytest

from visionscore.metrics.sod.formats.readers import ImageReader
from visionscore.utils.io.files import InputFile


def list_scored_pairs(outcome):
    return [(record["dataset"], record["method"]) for record in outcome.results["scores"]]


def test_console_prints_one_table_per_dataset(masks, run_eval):
    outcome = run_eval(*masks.flags, "--metric-names", "mae", "--exclude-datasets", "B")

    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.out.splitlines() == [
        "Dataset: A",
        "| methods |   mae |",
        "|---------|------:|",
        "| good    | 0.100 |",
        "| poor    | 0.300 |",
    ]


def test_abbreviated_include_flags_set_record_order(masks, run_eval):
    outcome = run_eval(*masks.flags, "--include-dataset", "B", "A", "--include-method", "poor")

    assert list_scored_pairs(outcome) == [("B", "poor"), ("A", "poor")]


def test_json_records_options_outputs_and_ground_truth_digest(masks, run_eval):
    before = run_eval(*masks.flags, "--metric-names", "mae").results
    Path("gt/B/0.png").write_bytes(Path("poor/B/0.png").read_bytes())
    after = run_eval(*masks.flags, "--metric-names", "mae").results

    assert before["datasets"]["A"]["options"]["mask_threshold"] == 128
    assert before["datasets"]["A"]["columns"]["values"][0]["better"] == "lower"
    assert before["pairs"][0]["sample_values"] == {"mae": pytest.approx([0.1] * 3)}
    digests = [[run["datasets"][name]["truth_digest"] for run in (before, after)] for name in "AB"]
    assert [len(set(pair)) for pair in digests] == [1, 2]


def test_mask_is_read_once_for_all_methods(masks, run_eval, monkeypatch):
    read_paths, fetch = [], InputFile._read_uncached
    monkeypatch.setattr(
        InputFile, "_read_uncached", lambda file: read_paths.append(file.path) or fetch(file)
    )

    run_eval(*masks.flags, "--no-cache")

    assert read_paths.count(str(Path("gt/A/2.png"))) == 1


def test_worker_count_does_not_change_results(masks, run_eval):
    masks.write(["A"], {"good": 1, "poor": 3}, images=70)  # enough to start processes

    serial, parallel = (
        run_eval(*masks.flags, "--no-cache", "--num-workers", count) for count in (1, 3)
    )

    assert serial.results == parallel.results


@pytest.mark.parametrize(
    ("missing", "mae"), [("skip", 0.1), ("empty", (0.1 + 0.1 + 0.5) / 3)], ids=["skip", "empty"]
)
def test_missing_prediction_is_reported_in_every_output(masks, run_eval, missing, mae):
    os.remove("good/A/1.png")

    flags = ["--missing", missing, "--record-txt", "log.txt", "--record-csv", "all.csv"]
    outcome = run_eval(*masks.flags, *flags)

    assert outcome.values(dataset="A", method="good")["mae"] == pytest.approx(mae)
    assert outcome.results["pairs"][0]["coverage"] == {
        "predicted": 2,
        "total": 3,
        "missing": missing,
    }
    assert "2/3" in outcome.out
    assert "coverage: 2/3" in Path("log.txt").read_text()
    assert Path("all.csv").read_text().splitlines()[1].endswith(",2,3")


@pytest.mark.parametrize(
    ("corrupt_file", "expected_texts"),
    [
        (lambda path: path.unlink(), ["good is missing 1 prediction: 1", "--missing"]),
        (lambda path: path.write_bytes(path.read_bytes()[:40]), ["1.png", "truncated"]),
        (lambda path: path.write_text("hello"), ["1.png", "not an image"]),
    ],
)
def test_invalid_prediction_fails_only_its_method_and_dataset(
    masks, run_eval, corrupt_file, expected_texts
):
    corrupt_file(Path("good/A/1.png"))

    outcome = run_eval(*masks.flags, "--record-txt", "log.txt")

    assert outcome.status == 2
    (message,) = outcome.err.splitlines()
    assert all(text in message for text in expected_texts)
    assert list_scored_pairs(outcome) == [("A", "poor"), ("B", "good"), ("B", "poor")]
    assert [failure["method"] for failure in outcome.results["failures"]] == ["good"]
    assert Path("log.txt").read_text().count("sm:") == 3


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.json", '{"A": {"mask": {"path": "gt/A", "sufix": ""}}}', "A.mask: unknown key 'sufix'"),
        ("d.json", '{"A": {"path": "gt/A"},}', "line 1, column 2"),
        ("d.json", '{"A": {}, "A": {}}', "key 'A': appears twice"),
        ("d.json", "[]", "expected a mapping"),
        ("d.json", '{"A": {"path": "nowhere"}}', "A.path: 'nowhere' does not exist"),
        ("d.json", '{"A": {"task": "sodd"}}', "A.task: unknown task 'sodd'; did you mean 'sod'?"),
        ("d.yaml", "A:\n  path: gt/A\n mask_threshold: 3", "line 3, column 2: not valid YAML"),
        ("d.yaml", "A: {path: gt/A, mask_threshold: high}", "A.mask_threshold: expected `int"),
        ("d.yaml", "A: !!python/object/apply:os.getcwd []", "line 1, column 4: not valid YAML"),
    ],
)
def test_invalid_config_error_has_file_and_location(masks, run_eval, name, text, message):
    Path(name).write_text(text)

    outcome = run_eval("--dataset-json", name, "--method-json", "methods.json")

    assert outcome.status == 2
    assert outcome.err.startswith(f"error: {name}: {message}")
    assert len(outcome.err.splitlines()) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--include-methods god", "did you mean 'good'?"),
        ("--include-methods good --exclude-methods poor", "cannot be combined"),
        ("--exclude-datasets A B", "no dataset to score"),
        ("--metric-names mea", "did you mean 'mae'?"),
        ("--record-txt datasets.json/log.txt", "cannot be written"),
        ("--record-csv methods.json", "is also an input"),
        ("--record-xlsx gt/A/0.png", "not an xlsx workbook"),
    ],
)
def test_invalid_flags_exit_2_before_scoring(masks, run_eval, flags, message):
    outcome = run_eval(*masks.flags, *flags.split())

    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err


def test_yaml_names_stay_text_and_paths_resolve_from_config(masks, run_eval):
    Path("configs").mkdir()
    Path("configs/d.yaml").write_bytes(b"\xef\xbb\xbf010: {path: ../gt/A, mask_threshold: 9}\r\n")
    Path("configs/m.yaml").write_text("1.10:\n  010: {path: good/A}\nno:\n  010:\n")

    outcome = run_eval("--dataset-json", "configs/d.yaml", "--method-json", "configs/m.yaml")

    assert list_scored_pairs(outcome) == [("010", "1.10")]
    assert "no entry, and so no scores, for no" in outcome.err


def test_later_method_config_replaces_only_its_own_datasets(masks, run_eval):
    Path("later.json").write_text(json.dumps({"good": {"B": {"path": "poor/B"}}}))

    outcome = run_eval(*masks.flags, "later.json")

    maes = [outcome.values(dataset=name, method="good")["mae"] for name in "AB"]
    assert maes == pytest.approx([0.1, 0.3])
    assert "later.json replaces" in outcome.err


def test_sigint_records_completed_datasets(masks, run_eval, monkeypatch):
    split_batches = ImageReader.split_batches

    def interrupt_dataset_b(reader):
        if "B" in Path(reader.dataset.samples[0].files[0].path).parts:
            signal.raise_signal(signal.SIGINT)
        return split_batches(reader)

    monkeypatch.setattr(ImageReader, "split_batches", interrupt_dataset_b)

    outcome = run_eval(*masks.flags)

    assert outcome.status == 130
    assert list_scored_pairs(outcome) == [("A", "good"), ("A", "poor")]
    assert {failure["reason"] for failure in outcome.results["failures"]} == {"interrupted"}


def test_demo_ranks_ours_above_baseline(run_demo):
    outcome = run_demo()

    assert outcome.status == 0
    assert max(map(len, outcome.out.splitlines())) <= 120
    for name, dataset in outcome.results["datasets"].items():
        spec = next(spec for spec in dataset["columns"]["values"] if spec["headline"])
        baseline, ours = (
            outcome.values(dataset=name, method=method)[spec["key"]]
            for method in ("Baseline", "Ours")
        )
        assert (baseline < ours) == (spec["better"] == "higher"), name

"""Detection of the formats from ``--gt`` and ``--pred``."""

import json
import shutil
from pathlib import Path

import pytest
from support import case_names, read_case, unpack_case

from visionscore.metrics import detection

CASES = [n for n in case_names() if n.startswith("detection/") and "refusal" not in read_case(n)]


@pytest.mark.parametrize("name", CASES)
def test_gt_and_pred_paths_give_scores_of_configs(name, run_eval):
    unpack_case(name)
    flags, case = read_case(name).get("args", []), read_case(name)
    datasets, methods = (
        json.loads(Path(f"{n}.json").read_bytes()) for n in ("datasets", "methods")
    )
    expected = next(record for record in reversed(case["scores"]) if record["class"] == "all")
    dataset, method = (
        datasets[expected["dataset"]],
        methods[expected["method"]][expected["dataset"]],
    )
    options = [
        f"{k}={json.dumps(v)}" for k, v in dataset.items() if k not in ("task", "format", "path")
    ]
    if name.endswith("yolo-folders"):
        options.append("classes=null")  # The case does not use its classes.txt.

    outcome = run_eval(
        "--gt",
        dataset["path"],
        "--pred",
        method["path"],
        *flags,
        *(["--set", *options] if options else []),
    )

    assert f'"format": "{dataset["format"]}"' in outcome.err
    actual = {key: outcome.values()[key] for key in expected["values"]}
    assert actual == pytest.approx(expected["values"], abs=1e-9)


def test_directory_of_methods_in_three_formats_is_detected(data, run_eval):
    data.write_dataset("coco")
    Path("runs").mkdir()
    for format_name in ("coco", "yolo", "voc"):
        shutil.move(data.write_results(format_name)["path"], "runs")

    outcome = run_eval("--gt", "gt.json", "--pred", "runs")

    assert sorted(outcome.results["methods"]) == ["results", "voc", "yolo"]
    assert outcome.values(method="voc") == outcome.values(method="results")


def test_yolo_class_names_come_from_classes_txt(data, run_eval):
    data.write_files("yolo")
    Path("labels/classes.txt").write_text("ant\nbee\ncow\ndog\n")

    outcome = run_eval("--gt", "labels", "--pred", "yolo")

    assert {r["class"] for r in outcome.results["scores"]} == {"all", *data.classes.values()}


def test_ground_truth_of_other_tasks_is_not_detected(tmp_path, monkeypatch):
    detected, discoverer = [], detection.create_discoverer()
    for index, name in enumerate(n for n in case_names() if not n.startswith(("detection", "sod"))):
        (tmp_path / str(index)).mkdir()
        monkeypatch.chdir(tmp_path / str(index))
        unpack_case(name)
        datasets = json.loads(Path("datasets.json").read_bytes())
        paths = {Path(entry["path"]) for entry in datasets.values() if "path" in entry}
        detected += [(name, path) for path in paths if discoverer.find_datasets(path, {})]

    assert detected == []

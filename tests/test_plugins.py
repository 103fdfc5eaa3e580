"""--plugin, entry points, register_metric and register_format."""

import json
import os
import pickle
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import openpyxl
import pytest
from support import ROOT

import visionscore
from visionscore.metrics import TASKS
from visionscore.tools import check_path, converter
from visionscore.utils.config import read_config

EXAMPLES = ROOT / "examples" / "plugins"
DEMO_DATASETS = {
    "sod": "Salient",
    "detection": "Traffic",
    "amodal": "Streets",
    "tracking": "Pedestrians",
    "action": "Gestures",
}
AREA_PLUGIN = """import visionscore
def compute_area(prediction, ground_truth):
    return {expression}
visionscore.register_metric("sod", "area", compute_area, better="lower"{arguments})
"""
CLASS_PLUGIN = """import numpy as np, visionscore
class Broken(visionscore.AdditiveMetric, frozen=True):
    def declare_outputs(self, dataset):
        return [visionscore.ValueSpec("broken", value_range=(0, None))]
    def compute_terms(self, batch):
        return {terms}
    def compute_values(self, sums):
        return {values}
visionscore.register_metric("sod", "area", Broken)
"""


def write_area_plugin(expression="prediction.mean()", arguments="", path="area.py"):
    """In `masks`, the foreground is 50% of a mask, 60% of method good's map and 80% of poor's."""
    Path(path).write_text(AREA_PLUGIN.format(expression=expression, arguments=arguments))
    return ["--plugin", path, "--metric-names", "area"]


def run_script(*flags, preamble="", **environment):
    lines = ["import visionscore.eval as e", preamble, "if __name__ == '__main__': exit(e.main())"]
    Path("main.py").write_text("\n".join(lines))
    command = [sys.executable, "main.py", *flags, "--record-json", "scores.json"]
    env = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    subprocess.run(command, env=env, check=True, capture_output=True)
    records = json.loads(Path("scores.json").read_bytes())["scores"]
    return {record["method"]: record["values"] for record in records}


def test_function_metric_appears_in_every_output(masks, run_eval):
    masks.write(["A"], {"good": 1, "poor": 3}, images=8)
    outputs = [
        *("--record-csv=a.csv", "--record-samples=samples.csv", "--record-txt=a.txt"),
        *("--record-html=a.html", "--record-xlsx=a.xlsx", "--metric-npy=a.npy"),
    ]

    outcome = run_eval(
        *masks.flags, *write_area_plugin(), "--intervals", "--compare-to=good", *outputs
    )
    converter.main(["-i", str(outcome.path), "-o", "a.tex"])

    record = outcome.record(method="poor")
    assert record["values"] == {"area": pytest.approx(0.8)}
    assert record["intervals"]["area"] == pytest.approx([0.8, 0.8])
    assert record["p_values"]["area"] == 2 / 2**8  # Only two of all swaps are as extreme.
    assert "area" in outcome.out
    for name in ("a.csv", "samples.csv", "a.txt", "a.html", "a.tex"):
        assert "area" in Path(name).read_text(encoding="utf-8"), name
    assert "area" in [cell.value for row in openpyxl.load_workbook("a.xlsx").active for cell in row]
    assert np.load("a.npy", allow_pickle=True).item()["A"]["good"] == {"area": pytest.approx(0.6)}


def test_gate_follows_direction_of_function_metric(masks, run_eval):
    flags = [*masks.flags, *write_area_plugin()]
    gate = ["--baseline-json", run_eval(*flags).path, "--max-drop", "area=0.05"]

    masks.write(["A", "B"], {"good": 0, "poor": 3})
    assert run_eval(*flags, *gate).status == 0
    masks.write(["A", "B"], {"good": 2, "poor": 3})
    assert run_eval(*flags, *gate).status == 1


@pytest.mark.parametrize("task", DEMO_DATASETS)
def test_function_metric_alone_is_scored_and_reported_in_every_task(run_demo, task):
    Path("one.py").write_text(
        f"import visionscore as v\nv.register_metric({task!r}, 'Two', lambda *_: 2, better='lower')"
    )
    flags = ["--include-datasets", DEMO_DATASETS[task], "--intervals", "--record-html=a.html"]

    outcome = run_demo("--plugin=one.py", "--metric-names=two", *flags)

    record = outcome.record(method="Ours")
    assert outcome.status == 0, outcome.err
    assert record["values"]["Two"] == pytest.approx(2)
    assert record["intervals"]["Two"] == pytest.approx([2, 2])
    assert "by Two" in Path("a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("task", DEMO_DATASETS)
def test_format_that_subclasses_only_dataset_reader_works_in_every_task(run_demo, score, task):
    name = DEMO_DATASETS[task]
    expected = run_demo("--include-datasets", name, "--include-methods=Ours")
    dataset, method = (
        read_config(ROOT / "configs" / kind / "demo.yaml")[1] for kind in ("datasets", "methods")
    )
    format_name = dataset[name].get("format", TASKS[task].DEFAULT_FORMAT)
    builtin_type = TASKS[task].FORMATS[format_name]

    class Delegate(visionscore.DatasetReader):
        available_inputs = builtin_type.available_inputs
        implicit_metrics = builtin_type.implicit_metrics
        options_type = builtin_type.options_type
        prediction_options_type = builtin_type.prediction_options_type
        get_default_metrics = builtin_type.get_default_metrics

        def __init__(self, config, required_inputs):
            config = config.without_keys(["format"]).with_defaults({"format": format_name})
            self._reader = builtin_type(config, required_inputs)
            self.dataset = self._reader.dataset

        def find_predictions(self, method, missing):
            return self._reader.find_predictions(method, missing)

        def read_ground_truth(self, samples):
            return self._reader.read_ground_truth(samples)

        def read_prediction(self, files, ground_truth, executor):
            return self._reader.read_prediction(files, ground_truth, executor)

    visionscore.register_format(task, "delegate", Delegate)
    entries = json.dumps([dataset[name] | {"format": "delegate"}, method["Ours"][name]])

    outcome = score(*json.loads(entries.replace("../..", ROOT.as_posix())), "--record-html=a.html")

    assert outcome.status == 0, outcome.err
    assert outcome.values() == pytest.approx(expected.values(), rel=1e-12)


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_plugin_runs_in_worker_processes(masks, start_method):
    if start_method == "fork" and sys.platform != "linux":
        pytest.skip("fork is used on Linux only")
    masks.write(["A"], {"good": 1, "poor": 3})
    flags = write_area_plugin(
        "prediction.mean() + bool(__import__('multiprocessing').parent_process())"
    )
    preamble = (
        "from visionscore.utils.engine import executors\n"
        f"executors._START_METHOD, executors.MIN_BYTES_FOR_PROCESSES = {start_method!r}, 0"
    )

    values = run_script(*masks.flags, *flags, "--num-workers=2", preamble=preamble)

    assert values == {"good": {"area": pytest.approx(1.6)}, "poor": {"area": pytest.approx(1.8)}}


@pytest.mark.parametrize(("min_samples", "uses_processes"), [(16, True), (17, False)])
def test_min_samples_for_processes_counts_samples_of_all_methods(
    masks, min_samples, uses_processes
):
    masks.write(["A"], {"good": 1, "poor": 3}, images=8)
    flags = write_area_plugin("float(bool(__import__('multiprocessing').parent_process()))")
    preamble = (
        "from visionscore.utils.engine import executors\n"
        "executors.MIN_BYTES_FOR_PROCESSES = 0\n"
        f"__import__('visionscore').DatasetReader.min_samples_for_processes = {min_samples}"
    )

    values = run_script(*masks.flags, *flags, "--num-workers=2", preamble=preamble)

    assert values["good"] == {"area": float(uses_processes)}


def test_plugin_is_loaded_by_module_name(masks):
    write_area_plugin(path="my_metrics.py")

    values = run_script(*masks.flags, "--plugin=my_metrics", "--metric-names=area")

    assert values["poor"] == {"area": pytest.approx(0.8)}


def test_plugin_is_loaded_from_entry_point(masks):
    metadata = Path("site/my_metrics-1.0.dist-info")
    metadata.mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: my-metrics\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[visionscore.plugins]\nmine = my_metrics\n")
    write_area_plugin(path="site/my_metrics.py")

    values = run_script(*masks.flags, "--metric-names=area", PYTHONPATH=f"{ROOT}{os.pathsep}site")

    assert values["poor"] == {"area": pytest.approx(0.8)}


def test_plugin_imports_its_own_utils_module(masks):
    Path("code").mkdir()
    Path("code/utils.py").write_text("FACTOR = 10")
    flags = write_area_plugin(
        "__import__('utils').FACTOR * prediction.mean()", path="code/metrics.py"
    )

    values = run_script(*masks.flags, *flags)

    assert values["poor"] == {"area": pytest.approx(8)}


@pytest.mark.parametrize("arguments", ["", ", cache_version=1"])
def test_edited_plugin_never_gives_cached_result(masks, run_eval, arguments):
    run_eval(*masks.flags, *write_area_plugin("prediction.mean() * 1", arguments))

    outcome = run_eval(*masks.flags, *write_area_plugin("prediction.mean() * 2", arguments))

    assert outcome.values(dataset="A", method="poor")["area"] == pytest.approx(1.6)


@pytest.mark.parametrize(("arguments", "expected"), [("", 2), (", cache_version=1", 1)])
def test_plugin_is_cached_only_with_cache_version(masks, run_eval, arguments, expected):
    flags = write_area_plugin("len(__import__('pathlib').Path('state').read_text())", arguments)
    Path("state").write_text("a")
    run_eval(*masks.flags, *flags)
    Path("state").write_text("ab")

    outcome = run_eval(*masks.flags, *flags)

    assert outcome.values(dataset="A", method="poor")["area"] == expected


def test_plugin_exception_gives_one_message_with_file_line_and_sample(masks, run_eval):
    for dataset in "AB":
        cv2.imwrite(f"poor/{dataset}/1.png", np.zeros((8, 10), np.uint8))

    outcome = run_eval(*masks.flags, *write_area_plugin("1 / int(prediction.sum())"))

    (message,) = outcome.err.splitlines()
    assert outcome.status == 2
    assert "area.py: line 3: sample 1:" in message
    assert "ZeroDivisionError" in message
    assert "poor on A, poor on B" in message
    assert outcome.values(dataset="B", method="good")["area"] == pytest.approx(1 / 48)


@pytest.mark.parametrize("expression", ["None", "prediction", "'0.5'", "float('inf')", "exit(0)"])
def test_invalid_function_result_is_an_error(masks, run_eval, expression):
    outcome = run_eval(*masks.flags, *write_area_plugin(expression))

    (message,) = outcome.err.splitlines()
    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert "area.py: line" in message


@pytest.mark.parametrize(
    ("terms", "values", "expected"),
    [
        ("{'a': [1] * batch.sample_count}", "{'broken': sums['b']}", "line 8"),
        ("{'a': [1] * batch.sample_count}", "{'brokn': sums['a']}", "'broken'"),
        ("{'a': [1] * batch.sample_count}", "{'broken': sums['a'].sum()}", "shape ()"),
        ("{'a': [1] * (batch.sample_count + 1)}", "{'broken': sums['a']}", "rows"),
        ("{'a': [1] * (batch.sample_count - 1)}", "{'broken': sums['a']}", "rows"),
        ("{'a': [None] * batch.sample_count}", "{'broken': sums['a']}", "object"),
        ("{'a': [np.nan] * batch.sample_count}", "{'broken': sums['a']}", "NaN"),
        ("{'a': [1], 'sample_index': [0], 'class_index': [-1]}", "{}", "'class_index'"),
        ("{'a': [1], 'sample_index': [0], 'class_index': [9]}", "{}", "'class_index'"),
        ("{'a': [1] * batch.sample_count}", "sums['a']", "expected a dict"),
        ("{'a': [-1] * batch.sample_count}", "{'broken': sums['a']}", "value_range"),
        ("{'a': batch.typo}", "{}", "line 6: sample 0"),
    ],
)
def test_invalid_metric_class_gives_one_message(masks, run_eval, terms, values, expected):
    Path("area.py").write_text(CLASS_PLUGIN.format(terms=terms, values=values))

    outcome = run_eval(*masks.flags, "--plugin=area.py", "--metric-names=area")

    (message,) = outcome.err.splitlines()
    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert "area.py" in message
    assert expected in message


def test_first_value_is_the_default_headline_and_needs_one_row_per_draw(masks, run_eval):
    terms, flags = "{'a': [1] * batch.sample_count}", ["--plugin=area.py", "--metric-names=area"]
    Path("area.py").write_text(CLASS_PLUGIN.format(terms=terms, values="{'broken': sums['a']}"))
    assert "broken" in run_eval(*masks.flags, *flags).out

    values = "{'broken': sums['a'].mean(keepdims=True)}"
    Path("area.py").write_text(CLASS_PLUGIN.format(terms=terms, values=values))
    outcome = run_eval(*masks.flags, *flags, "--intervals")

    assert (outcome.status, "a row per draw" in outcome.err) == (2, True)


class DetectionsPerImage(visionscore.AdditiveMetric, frozen=True):
    class_average = "micro"

    def declare_outputs(self, dataset):
        return [visionscore.ValueSpec("per_image")]

    def compute_terms(self, batch):
        detections = batch.prediction
        indices = {
            "sample_index": detections.sample_indices,
            "class_index": detections.class_indices,
        }
        return indices | {"count": np.ones(len(detections))}

    def compute_values(self, sums):
        return {"per_image": sums["count"] / sums["sample_count"]}


def score_two_images(metric_type, *other_metrics):
    visionscore.register_metric("detection", "mine", metric_type)
    evaluator = visionscore.Evaluator("detection", ["mine", *other_metrics])
    objects = {"boxes": [[0, 0, 9, 9]] * 3, "labels": [1, 2, 3]}
    for image in range(2):
        evaluator.update(image, objects | {"scores": [0.9] * 3}, objects)
    return evaluator.compute().overall()


def test_sample_count_is_not_multiplied_by_pooled_classes():
    assert score_two_images(DetectionsPerImage) == {"per_image": 3}


def test_plugin_that_modifies_its_batch_does_not_affect_other_metrics():
    class Modifying(DetectionsPerImage, frozen=True):
        def compute_terms(self, batch):
            batch.prediction.class_indices[:] = 0
            return super().compute_terms(batch)

    assert score_two_images(Modifying, "coco")["AP"] == pytest.approx(1)


def test_misspelled_declarations_are_rejected():
    class BadAverage(DetectionsPerImage, frozen=True):
        class_average = "Micro"

    class BadDirection(DetectionsPerImage, frozen=True):
        def declare_outputs(self, dataset):
            return [visionscore.ValueSpec("per_image", better="high")]

    for metric_type, field in ((BadAverage, "class_average"), (BadDirection, "better")):
        with pytest.raises(visionscore.InputError, match=field):
            score_two_images(metric_type)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("x = 1\ndef f(:", "line 2: SyntaxError"),
        ("x = 1\nimport not_installed", "line 2: ModuleNotFoundError"),
        ("import visionscore as v\nv.register_metric('sod', 'mae', max, better='lower')", "'mae'"),
        ("import visionscore as v\nv.register_metric('sd', 'x', max, better='lower')", "'sod'"),
        ("import visionscore as v\nv.register_metric('sod', 'x', max)", "better"),
        ("import visionscore as v\nv.register_format('sod', 'x', dict)", "DatasetReader"),
    ],
)
def test_plugin_that_cannot_be_loaded_gives_one_message(masks, run_eval, source, expected):
    Path("bad.py").write_text(source)

    outcome = run_eval(*masks.flags, "--plugin=bad.py")

    (message,) = outcome.err.splitlines()
    assert outcome.status == 2
    assert "bad.py: line 2" in message
    assert expected in message


@pytest.mark.parametrize("name", ["absent.py", "absent"])
def test_absent_plugin_is_named(masks, run_eval, name):
    outcome = run_eval(*masks.flags, "--plugin", name)

    (message,) = outcome.err.splitlines()
    assert (outcome.status, name in message) == (2, True)


def test_key_of_another_selected_metric_is_rejected(masks, run_eval):
    visionscore.register_metric("sod", "maxem", lambda p, g: 0, better="lower")

    outcome = run_eval(*masks.flags, "--metric-names", "em", "maxem")

    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert "'em' and 'maxem'" in outcome.err


def test_evaluator_pickles_lambda_metric_and_skips_nan_samples():
    visionscore.register_metric("sod", "peak", lambda p, g: p.max() or np.nan, better="higher")
    ranks = [visionscore.Evaluator("sod", "peak") for _ in range(3)]
    for rank, peak in enumerate([0.2, 0.0, 0.6]):
        ranks[rank].update(rank, np.eye(2) * peak, np.eye(2, dtype=bool))

    first, *others = pickle.loads(pickle.dumps(ranks))

    assert first.merge(*others).compute().overall() == {"peak": pytest.approx(0.4)}


def test_example_metric_takes_its_field_from_the_dataset_config(masks, score):
    flags = ["--plugin", EXAMPLES / "mask_metrics.py", "--metric-names", "max_error", "area_ratio"]

    default = score({"path": "gt/A"}, {"path": "poor/A"}, *flags)
    strict = score({"path": "gt/A", "area_threshold": 1}, {"path": "poor/A"}, *flags)

    assert default.values() == {"max_error": 1, "area_ratio": pytest.approx(8 / 5)}
    assert strict.values()["area_ratio"] == 0
    assert strict.results["datasets"]["D"]["options"]["area_ratio.area_threshold"] == 1


def test_example_format_works_with_two_paths_report_and_check_path(run_eval):
    for directory, width in (("masks", 5), ("maps", 7)):
        Path(directory).mkdir()
        for index in range(3):
            np.save(f"{directory}/{index}.npy", np.tile(np.arange(10) < width, (4, 1)))
    plugin = ["--plugin", str(EXAMPLES / "npy_format.py")]
    flags = ["--gt=masks", "--pred=maps", "--format=npy", "--save-configs=configs"]

    outcome = run_eval(*plugin, *flags, "--record-html=report.html")
    np.save("maps/1.npy", np.full((4, 10), 2))
    status = check_path.main(["-d", "configs/datasets.yaml", "-m", "configs/methods.yaml", *plugin])

    assert (outcome.status, status) == (0, 2)
    assert outcome.values()["mae"] == pytest.approx(0.2)

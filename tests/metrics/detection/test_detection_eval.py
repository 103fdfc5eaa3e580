"""The DetectionEval library. The expected values of api_cases.json come from its `source`."""

import json
import runpy
from operator import itemgetter
from unittest.mock import Mock

import numpy as np
import pytest
from support import CASES, ROOT

import visionscore
from visionscore import BoxList, ClassFilter, DetectionEval, combine_box_lists, dataset_filters
from visionscore.metrics.core.masks import Masks
from visionscore.metrics.parsers.coco_masks import compute_tight_boxes, decode_segmentations

API = json.loads((CASES / "detection" / "api_cases.json").read_bytes())
PROCESSORS = {
    "gt_processor": itemgetter("labels", "boxes"),
    "pred_processor": itemgetter("labels", "scores", "boxes"),
}
RUNS = {
    f"{case['name']}-{index}": (case, run)
    for case in API["evaluations"]
    for index, run in enumerate(case["runs"])
}


def read_sample_masks(gt, pred):
    return gt["ignored"], gt["discarded"], pred["discarded"]


read_sample_masks.__name__ = "given"  # The result key in api_cases.json is "ap_given".


def create_filter(description):
    if description is None or description["type"] == "given":
        return description and read_sample_masks
    arguments = dict(description)
    kind = arguments.pop("type")
    if kind == "CombinedFilter":
        arguments["filters"] = list(map(create_filter, arguments["filters"]))
    arguments |= {
        "ClassFilter": PROCESSORS,
        "RangeFilter": {"gt_processor": itemgetter("values")},
        "KITTIFilter": PROCESSORS
        | {"gt_processor": itemgetter("labels", "bbox", "occluded", "truncated")},
    }.get(kind, {})
    return getattr(visionscore, kind)(**arguments)


def assert_close(actual, expected, key):
    if np.asarray(actual).dtype == object:
        assert list(actual) == expected, key
    else:
        expected = np.array(expected, object).astype(float) if expected is not None else np.nan
        np.testing.assert_allclose(np.asarray(actual, float), expected, 0, 1e-9, err_msg=key)


@pytest.mark.parametrize("name", RUNS)
def test_outcomes_and_statistics_equal_reference(name):
    case, run = RUNS[name]
    arguments = [case[key] for key in ("gts", "preds", "thresholds", "criterion", "epsilon")]
    box_filter = create_filter(run["filter"])
    options = {key: case[key] for key in ("n_positions", "duplicates")}

    lists = DetectionEval.evaluate_all_samples(*arguments, box_filter, **PROCESSORS)
    statistics = DetectionEval.compute_statistics(*lists, **options)
    results = DetectionEval.evaluate(*arguments, [box_filter], **options, **PROCESSORS)

    for boxes, expected in zip(lists, (run["gt_list"], run["pred_list"]), strict=True):
        for key, values in expected.items():
            assert_close(getattr(boxes, key), values, key)
    for key, value in run["statistics"].items():
        assert_close(statistics[key], value, key)
    assert_close(results[run["ap_key"]], run["statistics"]["ap"], "ap")


@pytest.mark.parametrize("criterion", API["ctable"]["tables"])
def test_ctables_equal_reference(criterion):
    case = API["ctable"]

    table = DetectionEval.compute_ctable(case["gt_boxes"], case["pred_boxes"], criterion)

    assert_close(table, case["tables"][criterion], criterion)


@pytest.mark.parametrize("case", API["dataset_filters"], ids=itemgetter("name"))
def test_dataset_filters_equal_reference(case):
    box_filter = getattr(dataset_filters, case["type"])(*case["args"])

    masks = [mask.tolist() for mask in box_filter(case["gt"], case["pred"])]

    assert masks == [case["ignored_gt"], case["discarded_gt"], case["discarded_pred"]]
    assert str(box_filter) == case["name"]


@pytest.mark.parametrize("case", API["masks"])
def test_polygons_counts_and_string_decode_to_same_mask(case):
    rasterized = decode_segmentations(
        [case["polygons"]], np.array([case["size"][::-1]], float), None
    )
    decoded = Masks.from_rle([case["counts"], case["string"]], case["size"])

    assert [rasterized.to_rle(0), decoded.to_rle(0), decoded.to_rle(1)] == [case["string"]] * 3
    assert (rasterized.areas[0], compute_tight_boxes(rasterized)[0].tolist()) == (
        case["area"],
        case["bbox"],
    )


NEAR, FAR = [0, 0, 4, 2], [50, 0, 4, 2]
GTS = [([0, 1], [NEAR, FAR]), ([], []), ([0], [FAR])]
PREDS = [([1], [0.9], [FAR]), ([0], [0.3], [NEAR]), ([0, 0], [0.8, 0.7], [NEAR, FAR])]


def test_callback_receives_sample_indices_and_its_changes_persist():
    calls, bar = [], Mock()

    def record_call(index, gt, pred, gt_list, pred_list):
        calls.append((gt is GTS[index], gt_list.matched_idx.tolist(), bar.update.call_count))
        gt_list.data = [index] * len(gt_list)

    gt_list, pred_list = DetectionEval.evaluate_all_samples(
        GTS, PREDS, [0.5, 0.5], pbar=bar, callback=record_call
    )

    assert calls == [(True, [-1, 0], 0), (True, [], 1), (True, [1], 2)]
    assert (gt_list.data, gt_list.matched_idx.tolist()) == ([0, 0, 2], [-1, 0, 3])
    assert gt_list.paired_list is pred_list


def test_combine_box_lists_shifts_only_matched_indices_and_preserves_inputs():
    pairs = [
        DetectionEval.evaluate_one_sample(*sample, [0.5, 0.5])
        for sample in zip(GTS, PREDS, strict=True)
    ]
    first, _, last = (pred_list for _, pred_list in pairs)

    assert (first + last).matched_idx.tolist() == [1, -1, 2]
    assert last.matched_idx.tolist() == [-1, 0]
    with pytest.warns(UserWarning, match="unpaired"):
        assert combine_box_lists([first, last[:]]).matched_idx.tolist() == [1, -1, 0]


def test_box_info_reads_and_writes_its_list():
    boxes = BoxList(2, str)
    boxes[-1].gt_label, boxes[0].localised = "car", True

    assert boxes.gt_labels.tolist() == [None, "car"]
    assert [box.mislocalized for box in boxes] == [False, True]
    assert len(BoxList.keys()) == 11
    with pytest.raises(IndexError):
        boxes[2]


def test_ctables_are_read_if_present_and_filled_otherwise():
    tables = {0: [[0.9], [0.0]]}

    gt_list, _ = DetectionEval.evaluate_all_samples(GTS, PREDS, [0.5, 0.5], ctables=tables)

    assert gt_list.loc_scores.tolist() == [0.9, 0, 1]
    assert tables[2].tolist() == [[0, 1]]


def test_keys_are_ordered_by_metric_and_verbose_shows_progress(capsys):
    filters = [ClassFilter("car", 0), None]
    evaluator = DetectionEval([0.5, 0.5], filters=filters, metrics=["tp", "fn"], verbose=True)

    assert evaluator.template() == dict.fromkeys(["tp_car", "tp", "fn_car", "fn"])
    assert list(evaluator(GTS, PREDS).values()) == [1, 2, 1, 1]
    assert "6/6" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"criterion": "giou"}, "unknown criterion"),
        ({"metrics": ["map"]}, "unknown metric"),
        ({"criterion": "iou_3d"}, "needs 7"),
        ({"thresholds": {0: 0.5}}, "label 1"),
        ({"preds": PREDS[:2]}, "gts has 3 .* preds has 2"),
        ({"preds": [([0], [np.nan], [NEAR])] * 3}, "NaN"),
        ({"preds": [([0], [1], [[np.nan] * 4])] * 3}, "NaN"),
        ({"preds": [([0], [1, 1], [NEAR])] * 3}, "unequal lengths"),
        ({"preds": [([0], [1], [[*NEAR, 0]])] * 3}, "4 and 5 columns"),
        ({"filters": [ClassFilter("a", 0), ClassFilter("a", 1)]}, "two filters"),
        ({"filters": [lambda gt, pred: ([], [])]}, "mask of 0 entries"),
        ({"gt_processor": "labels"}, "must be callable"),
    ],
)
def test_invalid_argument_raises_value_error(overrides, message):
    with pytest.raises(ValueError, match=message):
        DetectionEval.evaluate(**{"gts": GTS, "preds": PREDS, "thresholds": [0.5, 0.5]} | overrides)


def test_example_prints_lower_ap_for_distant_boxes(capsys):
    runpy.run_path(str(ROOT / "examples" / "library" / "detection_eval.py"))

    printed = dict(line.split() for line in capsys.readouterr().out.splitlines()[:8])
    assert float(printed["ap_meters:0-30"]) > float(printed["ap_meters:30-60"]) > 0

"""Results in another format than the ground truth's, missing files, and invalid files."""

import json
from pathlib import Path

import pytest

FORMATS = ("coco", "yolo", "voc")


def write_results_for(data, gt_format, result_format):
    if result_format == "coco" != gt_format:
        order = list(data.classes)
        return data.write_results("coco", lambda r: {"category_id": order.index(r["category_id"])})
    return data.write_results(result_format)


@pytest.mark.parametrize("gt_format", FORMATS)
def test_results_in_any_format_give_equal_records(data, score, gt_format):
    dataset = data.write_dataset(gt_format)

    outcomes = [
        score(dataset, write_results_for(data, gt_format, result_format))
        for result_format in FORMATS
    ]

    assert outcomes[0].values()["AP"] > 0.5
    assert all(outcome.results["scores"] == outcomes[0].results["scores"] for outcome in outcomes)


def test_yolo_ground_truth_gives_coco_scores(data, score):
    coco, yolo = (
        score(*data.write_files("coco")),
        score(*data.write_files("yolo")),
    )
    without_options = score(*data.write_files("yolo", classes=None, image_size=None))

    assert yolo.results["scores"] == coco.results["scores"]
    assert without_options.values(class_name="2")["AP"] == coco.values(class_name="cow")["AP"]
    assert without_options.values()["APs"] is None


def test_ambiguous_first_class_id_is_rejected_until_set(data, score):
    data.results = [result for result in data.results if result["category_id"] in (1, 2)]

    rejected = score(data.write_dataset("yolo"), data.write_results("coco"))
    accepted = score(data.write_dataset("yolo"), data.write_results("coco", first_class_id=1))

    assert "first_class_id" in rejected.err
    assert accepted.values(class_name="ant")["AP50"] > 0.5


def test_missing_voc_class_is_excluded_under_skip_and_scores_0_under_empty(data, score):
    dataset, method = data.write_files("voc")
    complete = score(dataset, method)
    other_ap_sum = sum(complete.values(class_name=name)["AP"] for name in ("ant", "cow", "dog"))
    Path("voc/comp4_det_bee.txt").unlink()

    assert "bee.txt" in score(dataset, method).err
    assert score(dataset, method, "--missing", "skip").values()["AP"] == pytest.approx(
        other_ap_sum / 3
    )
    assert score(dataset, method, "--missing", "empty").values()["AP"] == pytest.approx(
        other_ap_sum / 4
    )


def test_unlisted_voc_classes_emit_notice(data, score):
    dataset = data.write_dataset("voc", classes=["ant", "bee"], unknown_classes="ignore")

    assert "the objects of cow, dog are outside" in score(dataset, data.write_results("voc")).err


@pytest.mark.parametrize(
    ("gt_columns", "pred_columns", "label", "message"),
    [
        ("x,y,w,h", "x,y,h,w", "car", "pred.csv: the header: has x, y, h, w"),
        ("x1,y1,x2,y2", "x1,y1,x2,y2", "car", "add `box_format: xyxy`"),
        ("x,y,w,h", "x,y,w,h", "Car", "scored as different classes: 'Car' and 'car'"),
    ],
)
def test_ambiguous_csv_columns_or_labels_are_reported(
    score, gt_columns, pred_columns, label, message
):
    Path("gt.csv").write_text(f"sample,label,{gt_columns}\na,car,1,2,3,4")
    Path("pred.csv").write_text(f"sample,label,score,{pred_columns}\na,{label},1,1,2,3,4")
    dataset = {"task": "detection", "format": "boxes", "path": "gt.csv", "thresholds": 0.5}

    assert message in score(dataset, {"path": "pred.csv"}).err


NESTED_ENTITIES = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12))
OBJECT = "<object><name>ant</name><bndbox><xmin>x</xmin></bndbox></object>"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            f'<!DOCTYPE a [<!ENTITY a0 "x">{NESTED_ENTITIES}]><annotation>&a12;</annotation>',
            "XML entities",
        ),
        ("<annotation>" + "<a>" * 50_000, "not valid XML"),
        (f"<annotation>{OBJECT}</annotation>", "object 1: <xmin> is 'x'"),
        (f"<annotation><objects>{OBJECT}</objects></annotation>", "directly under its root"),
        (f'<annotation xmlns="urn:a">{OBJECT}</annotation>', "without a namespace"),
        ("<annotations><image/></annotations>", "is not a VOC label file"),
    ],
    ids=lambda text: text[:20],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_invalid_xml_error_names_file(data, score, content, message, encoding):
    dataset = data.write_dataset("voc")
    Path("xml/0003.xml").write_text(content, encoding)

    outcome = score(dataset, data.write_results("voc"))

    assert "0003.xml" in outcome.err
    assert message in outcome.err


def test_skipped_voc_class_has_no_record_and_no_confusion_column(data, score):
    dataset, method = data.write_files("voc")
    Path("voc/comp4_det_bee.txt").unlink()

    outcome = score(dataset, method, "--missing", "skip", "--metric-names", "voc", "operating")

    coverage = outcome.results["pairs"][0]["coverage"]
    assert (coverage["predicted"], coverage["total"]) == (3, 4)
    assert {r["class"] for r in outcome.results["scores"]} == {"all", "ant", "cow", "dog"}
    assert len(outcome.record("cow")["curves"]["confusion"]) == 3 + 1


def test_class_named_all_gets_own_record(score):
    Path("gt.csv").write_text('sample,label,x,y,w,h\na,all,1,2,3,4\na,"red, big car",1,2,3,4')
    Path("pred.csv").write_text("sample,label,score,x,y,w,h\na,all,1,1,2,3,4")
    dataset = {"task": "detection", "format": "boxes", "path": "gt.csv", "thresholds": 0.5}

    outcome = score(dataset, {"path": "pred.csv"})

    fn_counts = {record["class"]: record["values"]["FN"] for record in outcome.results["scores"]}
    assert fn_counts == {"all": 1, "all#class": 0, "red, big car": 1}


def test_unknown_class_is_rejected_only_for_an_image_in_image_set(data, score):
    Path("set.txt").write_text("0002\n")
    dataset = data.write_dataset("yolo", image_set="set.txt")

    def score_with_unknown_class(row):
        results = [result | {"category_id": 0} for result in data.results]
        results[row]["category_id"] = 77
        Path("results.json").write_text(json.dumps(results))
        return score(dataset, {"path": "results.json", "first_class_id": 0})

    assert [data.results[row]["image_id"] for row in (0, 7)] == [1, 2]
    assert score_with_unknown_class(0).status == 0
    assert "[7].category_id: 77" in score_with_unknown_class(7).err

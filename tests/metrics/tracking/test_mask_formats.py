"""The mask and large-vocabulary formats: archives, missing files and invalid input."""

import json
import math
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from reference.mask_tracking_data import (
    HEIGHT,
    METHOD_ENTRY,
    SIZE_COLUMNS,
    WIDTH,
    WRITERS,
    build_dataset_entry,
    create_column_mask,
    encode_rle,
    format_column_line,
    write_dataset,
    write_file,
    write_mots_sequence,
    write_png,
)
from support import ROOT

from visionscore.metrics.core.rle import encode_counts

FULL_RLE, EMPTY_RLE = encode_rle(np.ones((HEIGHT, WIDTH))), encode_rle(np.zeros((HEIGHT, WIDTH)))


def get_records(outcome):
    assert outcome.status == 0, outcome.err
    return outcome.results["scores"]


def get_sequence_records(outcome):
    return {
        (record["dataset"], record["class"], record["sequence"]): record
        for record in get_records(outcome)
        if record["sequence"] != "all"
    }


def assert_input_error(outcome, *fragments):
    assert outcome.status == 2, outcome.err
    assert [fragment for fragment in fragments if fragment not in outcome.err] == [], outcome.err
    assert not outcome.results["scores"]


def edit_json(path, mutate):
    document = json.loads(Path(path).read_bytes())
    mutate(document)
    write_file(path, document)


@pytest.mark.parametrize("format_name", WRITERS)
def test_zip_archives_give_same_scores_as_directories(format_name, score):
    dataset_entry, method_entry = write_dataset(format_name)
    expected = get_records(score(dataset_entry, method_entry))
    shutil.make_archive("pred", "zip", ".", "pred")
    shutil.make_archive("gt", "zip", "gt")

    assert get_records(score(dataset_entry | {"path": "gt.zip"}, {"path": "pred.zip"})) == expected


@pytest.mark.parametrize("format_name", ["mots", "davis", "robmots", "tao"])
def test_predictions_are_found_in_data_subdirectory(format_name, score):
    dataset_entry, method_entry = write_dataset(format_name)
    expected = get_records(score(dataset_entry, method_entry))
    Path("tracker").mkdir()
    Path("pred").rename("tracker/data")

    assert get_records(score(dataset_entry, {"path": "tracker"})) == expected


def test_robmots_ground_truth_is_found_in_data_zip(score):
    entries = write_dataset("robmots")
    expected = get_records(score(*entries))
    shutil.make_archive("gt/ovis/data", "zip", "gt/ovis/data")
    shutil.rmtree("gt/ovis/data")

    assert get_records(score(*entries)) == expected


def test_mots_text_with_bom_header_tabs_and_crlf_gives_same_scores(score):
    entries = write_dataset("mots")
    expected = get_records(score(*entries))
    lines = Path("pred/0002.txt").read_text().replace(" ", " \t").splitlines()
    text = "\r\n".join(["\ufeffframe id class height width rle", *lines, "", ""])
    Path("pred/0002.txt").write_bytes(text.encode())

    assert get_records(score(*entries)) == expected


def delete_burst_sequence():
    edit_json("pred/a.json", lambda document: document["sequences"].pop(0))


@pytest.mark.parametrize(
    ("format_name", "delete_prediction", "missing_name", "remaining_sequences"),
    [
        ("kitti_mots", Path("pred/0002.txt").unlink, "0002", ["0007"]),
        ("davis", lambda: shutil.rmtree("pred/bear"), "bear", ["crowd"]),
        ("davis", Path("pred/bear/00002.png").unlink, "bear/00002.png", ["crowd"]),
        ("robmots", lambda: shutil.rmtree("pred/ovis"), "ovis/a", ["waymo/a", "waymo/b"]),
        ("burst", delete_burst_sequence, "val-set-c", ["val-set-a", "val-set-b"]),
    ],
)
def test_missing_prediction_follows_missing_policy(
    format_name, delete_prediction, missing_name, remaining_sequences, score
):
    dataset_entry, method_entry = write_dataset(format_name)
    selector = {"dataset": "D/ovis"} if format_name == "robmots" else {}
    complete_values = score(dataset_entry, method_entry).values(**selector)
    delete_prediction()

    assert_input_error(score(dataset_entry, method_entry), missing_name, "--missing")
    skip_outcome = score(dataset_entry, method_entry, "--missing", "skip")
    subset_outcome = score(dataset_entry | {"sequences": remaining_sequences}, method_entry)
    assert get_sequence_records(skip_outcome) == get_sequence_records(subset_outcome)
    empty_outcome = score(dataset_entry, method_entry, "--missing", "empty")
    assert empty_outcome.values(**selector)["GT_Dets"] == complete_values["GT_Dets"]
    assert empty_outcome.values(**selector)["Dets"] < complete_values["Dets"]
    coverage = empty_outcome.results["pairs"][0]["coverage"]
    assert coverage["predicted"] == len(remaining_sequences) < coverage["total"]


@pytest.mark.parametrize("format_name", ["tao", "youtube_vis"])
def test_video_without_detections_is_scored_with_notice(format_name, score):
    entries = write_dataset(format_name)
    detections = json.loads(Path("pred/a.json").read_bytes())
    write_file("pred/a.json", [record for record in detections if record["video_id"] != 0])

    outcome = score(*entries)

    assert outcome.results["pairs"][0]["coverage"] == {
        "predicted": 2,
        "total": 3,
        "missing": "error",
    }
    assert re.search(r"no detections \(in (val-)?c\)", outcome.err)


@pytest.mark.parametrize("format_name", ["tao", "tao_ow", "youtube_vis"])
def test_empty_prediction_list_scores_0(format_name, score):
    entries = write_dataset(format_name)
    write_file("pred/a.json", [])

    values = score(*entries).values()

    assert (values["HOTA"], values["AP_all"], values["Dets"]) == (0, 0, 0)


@pytest.mark.parametrize(
    ("invalid_line", "fragments"),
    [
        (format_column_line(2, 8, 1, 9, 20), ["frame 2", "id 7", "id 8", "overlap"]),
        (format_column_line(2, 7, 1, 10, 20), ["id 7", "frame 2", "line 1"]),
        (format_column_line(3, 8, 2, 10, 20), ["frame 3 is outside 1..2"]),
        (format_column_line(2, 8, 2, 10, 20)[:-2], ["RLE", "frame 2", "ends inside a number"]),
        (f"2 8 2 {SIZE_COLUMNS} 123", ["RLE", "add up to 6 pixels"]),
        (f"2 8 2 {SIZE_COLUMNS} 1~3", ["RLE", "'~' is out of range"]),
        (f"2 8 2 {WIDTH} {HEIGHT} {EMPTY_RLE}", ["frame 2", "[48, 36]", "swapped"]),
        (
            f"2 8 2 1 {10**9} {encode_counts(np.array([1, 10**9 - 1]))}",
            ["[1, 1000000000]", "16384"],
        ),
        (f"2 8 2 {10**12} {10**12} 1", ["RLE", "2147483647 pixels"]),
        (f"2 8 2 {SIZE_COLUMNS}", ["5 fields"]),
    ],
)
def test_invalid_mask_line_gives_error_with_file_and_line(invalid_line, fragments, score):
    entries = write_mots_sequence(
        [format_column_line(1, 1, 2, 0, 10)], [format_column_line(2, 7, 2, 0, 10), invalid_line]
    )

    assert_input_error(score(*entries), "s.txt: line 2", *fragments)


def test_ignore_regions_may_overlap_each_other_but_not_objects(score):
    ignore_lines = [
        format_column_line(1, 10000, 10, 20, 26),
        format_column_line(1, 10000, 10, 24, 30),
    ]
    pred_lines = [
        format_column_line(1, 1, 2, 0, 10),
        format_column_line(1, 2, 2, 20, 39),
    ]  # 10 of its 19 columns are ignored

    assert (
        score(
            *write_mots_sequence([format_column_line(1, 1, 2, 0, 10), *ignore_lines], pred_lines)
        ).values()["Dets"]
        == 1
    )
    assert_input_error(
        score(
            *write_mots_sequence([format_column_line(1, 1, 2, 0, 21), *ignore_lines], pred_lines)
        ),
        "overlap",
    )


def test_empty_masks_and_unscored_classes_emit_notices(score):
    gt_lines = [format_column_line(1, 1, 2, 0, 10)]

    empty_mask_outcome = score(
        *write_mots_sequence(
            gt_lines,
            [*gt_lines, format_column_line(1, 2, 2, 0, 0), format_column_line(2, 2, 2, 0, 0)],
        )
    )
    dataset_entry, method_entry = write_mots_sequence(
        gt_lines, [format_column_line(1, 1, 1, 0, 10)]
    )

    assert empty_mask_outcome.values()["CLR_FP"] == 2
    assert re.search("masks without any pixel.*: 2", empty_mask_outcome.err)
    assert "class that is scored (in s)" in score(dataset_entry, method_entry).err
    assert score(dataset_entry, method_entry | {"pred_class_offset": 1}).values()["HOTA"] == 1


@pytest.mark.parametrize(
    ("image", "fragments"),
    [
        (np.zeros((HEIGHT, WIDTH, 3), np.uint8), ["RGB"]),
        (np.zeros((WIDTH, HEIGHT), np.uint8), ["36x48", "48x36"]),
    ],
)
def test_davis_frame_with_rgb_mode_or_other_size_gives_error(image, fragments, score):
    entries = write_dataset("davis")
    Image.fromarray(image).save("pred/bear/00003.png")

    assert_input_error(score(*entries), "bear/00003.png", *fragments)


def test_davis_gives_error_above_max_detections(score):
    assert_input_error(score(*write_dataset("davis", max_detections=1)), "pred/", "max_detections")


def test_davis_gives_error_if_ground_truth_has_only_void(score):
    write_dataset("davis")
    write_png("binary/bear/00000.png", 255 * create_column_mask(0, 9))
    assert_input_error(
        score(build_dataset_entry("davis", path="binary"), METHOD_ENTRY), "255 is void", "0/1"
    )


def test_davis_reads_grayscale_images_and_skips_extra_frames(score):
    entries = write_dataset("davis")
    expected = get_records(score(*entries))
    for path, dtype in (("pred/bear/00001.png", np.uint8), ("pred/bear/00002.png", np.uint16)):
        Image.fromarray(np.array(Image.open(path)).astype(dtype)).save(path)
    Path("pred/bear/00004.png").rename("pred/bear/00004.PNG")
    write_png("pred/bear/00000a.png", create_column_mask(0, 9))

    outcome = score(*entries)

    assert get_records(outcome) == expected
    assert "1 file without ground truth: bear/00000a.png" in outcome.err


def create_setter(*keys, value):
    """Return a function that sets the value at the path `keys` of a document; `...` deletes it."""

    def set_value(document):
        for key in keys[:-1]:
            document = document[key]
        if value is ...:
            del document[keys[-1]]
        else:
            document[keys[-1]] = value

    return set_value


MASK_RECORD = {"size": [HEIGHT, WIDTH], "counts": FULL_RLE}
SEQUENCE_KEYS = "sequences", 1
GT_PATH, BURST_GT_PATH, PRED_PATH = "gt/a.json", "gt/all_classes.json", "pred/a.json"


@pytest.mark.parametrize(
    ("format_name", "path", "mutate", "fragments"),
    [
        ("youtube_vis", PRED_PATH, create_setter(9, "score", value=...), ["[9]", "`score`"]),
        (
            "youtube_vis",
            PRED_PATH,
            create_setter(9, "score", value=math.nan),
            ["NaN is not a finite number"],
        ),
        (
            "youtube_vis",
            PRED_PATH,
            create_setter(9, "segmentations", value=[None]),
            ["[9]", "7 frames"],
        ),
        (
            "youtube_vis",
            PRED_PATH,
            create_setter(9, "segmentations", 2, value=[[0, 0, 5]]),
            ["[9]", "polygon"],
        ),
        (
            "youtube_vis",
            PRED_PATH,
            create_setter(9, "segmentations", 2, value=MASK_RECORD | {"counts": [5]}),
            ["[9].segmentations[2]", "RLE"],
        ),
        (
            "youtube_vis",
            PRED_PATH,
            create_setter(9, "segmentations", 2, value=MASK_RECORD | {"size": [WIDTH, HEIGHT]}),
            ["frame 2", "swapped"],
        ),
        (
            "youtube_vis",
            GT_PATH,
            create_setter("videos", 1, "file_names", value=["c/0.jpg"]),
            ["name 'c'"],
        ),
        (
            "youtube_vis",
            GT_PATH,
            create_setter("annotations", 6, "video_id", value=9),
            ["annotations[6]", "id 9"],
        ),
        (
            "youtube_vis",
            GT_PATH,
            create_setter("annotations", 6, "category_id", value=9),
            ["annotations[6]", "id 9"],
        ),
        (
            "youtube_vis",
            GT_PATH,
            create_setter("categories", 0, "name", value="all"),
            ["categories", "'all'"],
        ),
        ("tao", PRED_PATH, create_setter(9, "image_id", value=4711), ["[9].image_id", "4711"]),
        ("tao", PRED_PATH, create_setter(9, "video_id", value=7), ["[9].video_id"]),
        ("tao", PRED_PATH, create_setter(9, "bbox", value=[1, 2, 3]), ["[9].bbox", "length 4"]),
        (
            "tao",
            PRED_PATH,
            create_setter(9, "bbox", 0, value=math.inf),
            ["Infinity is not a finite number"],
        ),
        ("tao", PRED_PATH, create_setter(9, "category_id", value="4"), ["[9].category_id"]),
        ("tao", GT_PATH, create_setter("videos", 0, "name", value="val-a"), ["name 'val-a'"]),
        (
            "tao",
            GT_PATH,
            create_setter("images", 1, "id", value=100),
            ["two images have the id 100"],
        ),
        (
            "tao",
            GT_PATH,
            create_setter("annotations", 3, "track_id", value=...),
            ["annotations", "[3]", "`track_id`"],
        ),
        ("burst", PRED_PATH, create_setter("split", value="test"), ["'test'", "'val'"]),
        (
            "burst",
            PRED_PATH,
            create_setter(*SEQUENCE_KEYS, "seq_name", value="c"),
            ["name 'val-set-c'"],
        ),
        (
            "burst",
            PRED_PATH,
            create_setter(*SEQUENCE_KEYS, "segmentations", value=[]),
            ["val-set-a", "7 paths"],
        ),
        (
            "burst",
            PRED_PATH,
            create_setter(*SEQUENCE_KEYS, "track_category_ids", value={}),
            ["val-set-a", "`track_category_ids`"],
        ),
        (
            "burst",
            PRED_PATH,
            create_setter(*SEQUENCE_KEYS, "segmentations", 2, "1", value={"rle": "1"}),
            ["val-set-a", "frame10.jpg", "id 1", "RLE"],
        ),
        (
            "burst",
            PRED_PATH,
            create_setter(*SEQUENCE_KEYS, "segmentations", 2, "1", value={}),
            ["sequences[1].segmentations[2]", "`rle`"],
        ),
        (
            "burst",
            BURST_GT_PATH,
            create_setter(*SEQUENCE_KEYS, "annotated_image_paths", 0, value="x.jpg"),
            ["val-set-a", "'x.jpg'"],
        ),
    ],
)
def test_invalid_json_entry_gives_error_with_file_and_location(
    format_name, path, mutate, fragments, score
):
    entries = write_dataset(format_name)
    edit_json(path, mutate)

    assert_input_error(score(*entries), path, *fragments)


@pytest.mark.parametrize(("index", "format_name"), list(enumerate(["youtube_vis", "tao", "burst"])))
def test_json_examples_in_docs_are_scored(index, format_name, score):
    page = (ROOT / "docs" / "tracking-masks.md").read_text()
    examples = re.findall(r"```json\n(.*?)```", page, re.S)
    write_file(GT_PATH, examples[2 * index])
    write_file(PRED_PATH, examples[2 * index + 1])

    assert score(build_dataset_entry(format_name), METHOD_ENTRY).values()["HOTA(0)"] == 1


@pytest.mark.parametrize("format_name", ["youtube_vis", "tao", "burst"])
def test_integers_written_as_floats_give_same_scores(format_name, score):
    entries = write_dataset(format_name)
    expected = get_records(score(*entries))
    for path in Path().glob("*/*.json"):
        write_file(path, json.loads(path.read_bytes(), parse_int=float))

    assert get_records(score(*entries)) == expected


def test_directory_with_two_json_files_gives_error(score):
    entries = write_dataset("tao")
    shutil.copy(PRED_PATH, "pred/b.json")

    assert_input_error(score(*entries), "exactly one", "a.json, b.json")


def test_burst_gives_error_for_unknown_exemplar_id(score):
    assert_input_error(
        score(*write_dataset("burst", mode="exemplar_guided")),
        PRED_PATH,
        "val-set-a",
        "id 30",
    )


def test_burst_gives_error_for_subset_without_open_world_mode(score):
    assert_input_error(score(*write_dataset("burst", subset="known")), "subset", "open_world")


def test_burst_matches_frames_by_image_path(score):
    entries = write_dataset("burst")
    edit_json(PRED_PATH, create_setter(*SEQUENCE_KEYS, "segmentations", 2, value={}))
    expected = get_records(score(*entries))
    edit_json(
        PRED_PATH, create_setter(*SEQUENCE_KEYS, "segmentations", 2, value={"1": {"rle": FULL_RLE}})
    )
    edit_json(
        PRED_PATH, create_setter(*SEQUENCE_KEYS, "annotated_image_paths", 2, value="frame11.jpg")
    )

    outcome = score(*entries)

    assert get_records(outcome) == expected
    assert "scored as empty: 1 (in val-set-a)" in outcome.err


def test_youtube_vis_skips_unknown_videos_and_categories_with_notice(score):
    entries = write_dataset("youtube_vis")
    expected = get_records(score(*entries))
    edit_json(
        PRED_PATH,
        lambda tracks: tracks.extend(
            [tracks[0] | {"video_id": 77}, tracks[0] | {"category_id": 9}]
        ),
    )

    outcome = score(*entries)

    assert get_records(outcome) == expected
    assert re.search(r"1 track.*video_id.*: 77", outcome.err)
    assert re.search(r"category.*: 1 \(in c\)", outcome.err)


@pytest.mark.parametrize(
    "convert_id",
    [
        lambda track_id: 2**70 + track_id,
        lambda track_id: f"track {track_id}",
        lambda track_id: float(-track_id),
    ],
)
def test_tao_accepts_any_track_id_type_and_no_video_id(convert_id, score):
    entries = write_dataset("tao")
    expected = score(*entries).values()
    boxes = json.loads(Path(PRED_PATH).read_bytes())
    for box in boxes:
        box["track_id"] = convert_id(box["track_id"] - 100 * box.pop("video_id"))
    write_file(PRED_PATH, boxes)

    assert score(*entries).values() == pytest.approx(expected)

"""tools/run_trackeval.py."""

import shutil
from pathlib import Path

import pytest
from reference.box_tracking_data import unpack_format_case
from support import unpack_case

from visionscore import api
from visionscore.tools import run_trackeval

LAYOUT_CASE = "tracking/motchallenge-trackeval-layout"
TRACKERS_DIRECTORY = Path("data/trackers/mot_challenge/MOT17-train")
# TrackEval's directories under data/gt and data/trackers.
DEFAULT_DIRECTORIES = frozendict(
    motchallenge="mot_challenge/MOT17-train",
    headtracking="mot_challenge/HT-train",
    personpath22="person_path_22/person_path_22-test",
    cmc="cmc",
    kitti="kitti/kitti_2d_box_train",
    bdd100k="bdd100k/bdd100k_val",
    mots="mot_challenge/MOTS-train",
    kitti_mots="kitti/kitti_mots_val",
    davis="davis/davis_unsupervised_val",
    youtube_vis="youtube_vis/youtube_vis_train_sub_split",
    tao="tao/tao_training",
    tao_ow="tao/tao_training",
    robmots="rob_mots/train",
    burst="burst/val",
)


def run_without_plots(*flags):
    return run_trackeval.main([*map(str, flags), "--PLOT_CURVES", "False"])


def read_summary(directory, class_name="pedestrian"):
    keys, values = Path(directory, f"{class_name}_summary.txt").read_text().splitlines()
    return dict(zip(keys.split(), map(float, values.split()), strict=True))


def test_default_flags_score_every_tracker_and_write_files_and_plots(capsys):
    unpack_case(LAYOUT_CASE)
    (TRACKERS_DIRECTORY / ".DS_Store").write_text("")

    assert run_trackeval.main(["motchallenge", "--USE_PARALLEL", "False"]) == 0

    assert read_summary(TRACKERS_DIRECTORY / "A")["HOTA"] == 38.346
    assert read_summary(TRACKERS_DIRECTORY / "B")["HOTA"] == 38.747
    file_names = {path.name for path in (TRACKERS_DIRECTORY / "A").glob("pedestrian_*")}
    assert file_names >= {"pedestrian_detailed.csv", "pedestrian_plot.pdf", "pedestrian_plot.png"}
    assert "COMBINED" in capsys.readouterr().out


def test_invalid_tracker_file_exits_2_and_other_trackers_are_scored(capsys):
    unpack_case(LAYOUT_CASE)
    (TRACKERS_DIRECTORY / "A/data/SYN-01.txt").write_text("1,2\n")

    assert run_without_plots("mot_challenge") == 2

    assert "SYN-01.txt: line 1" in capsys.readouterr().err
    assert read_summary(TRACKERS_DIRECTORY / "B")["HOTA"] == 38.747


def test_keyboard_interrupt_exits_130_and_writes_finished_trackers(monkeypatch):
    def run_and_interrupt(*arguments):
        api.run_evaluation(*arguments)
        raise KeyboardInterrupt

    unpack_case(LAYOUT_CASE)
    monkeypatch.setattr(run_trackeval, "run_evaluation", run_and_interrupt)

    assert run_without_plots("motchallenge") == 130
    assert read_summary(TRACKERS_DIRECTORY / "A")["HOTA"] == 38.346


def test_flags_for_half_validation_split_select_files_and_options(mot):
    pedestrian, static_person = [1, 1, 0, 0, 10, 10, 1, 1], [1, 2, 50, 0, 10, 10, 0, 7]
    pred_rows = [[1, 1, 0, 0, 10, 4], [1, 2, 50, 0, 10, 10]]
    mot.write_sequence([pedestrian, static_person], pred_rows, length=1)
    mot.write_sequence([pedestrian], "", "unlisted", length=1)
    Path("gt/walk/gt/gt.txt").rename("gt/walk/gt/half.txt")
    Path("list.txt").write_text("name\nwalk\n")
    flags = (
        "motchallenge --GT_FOLDER gt --TRACKERS_FOLDER . --TRACKERS_TO_EVAL results "
        "--SKIP_SPLIT_FOL True --SEQMAP_FILE list.txt "
        "--GT_LOC_FORMAT {gt_folder}/{seq}/gt/half.txt "
        "--METRICS CLEAR OSPATrack --OUTPUT_FOLDER out --NUM_PARALLEL_CORES 2 --PRINT_CONFIG False"
    )

    def count_tp_and_fp(*extra_flags):
        assert run_without_plots(*flags.split(), "--TRACKER_SUB_FOLDER", "", *extra_flags) == 0
        return [read_summary("out/results")[key] for key in ("CLR_TP", "CLR_FP")]

    assert count_tp_and_fp() == [0, 1]  # IoU = GIoU = 0.4
    assert count_tp_and_fp("--THRESHOLD", 0.4) == count_tp_and_fp("--GIOU", "True") == [1, 0]
    assert count_tp_and_fp("--DO_PREPROC", "False") == [0, 2]
    assert {"OSPA2", "HOTA"} & read_summary("out/results").keys() == {"OSPA2"}


@pytest.mark.parametrize("format_name", DEFAULT_DIRECTORIES)
def test_each_format_is_read_from_its_default_directories(format_name):
    gt_path, pred_path, expected_hota = unpack_format_case(format_name)
    if (pred_path / "data").is_dir():
        pred_path /= "data"
    gt_directory = Path("data/gt", DEFAULT_DIRECTORIES[format_name])
    tracker_directory = Path("data/trackers", DEFAULT_DIRECTORIES[format_name], "T")
    for source, destination in ((gt_path, gt_directory), (pred_path, tracker_directory / "data")):
        destination.mkdir(parents=True)
        if source.is_dir():
            shutil.copytree(source, destination, dirs_exist_ok=True)
        else:
            shutil.copy(source, destination)
    if Path("gt/seqmaps").is_dir():
        shutil.copytree("gt/seqmaps", gt_directory.parent / "seqmaps")

    assert run_without_plots(format_name, "--METRICS", "HOTA", "--PRINT_RESULTS", "False") == 0

    paths = tracker_directory.glob("*_summary.txt")
    class_names = [path.name.removesuffix("_summary.txt") for path in paths]
    overall_class = "cls_comb_cls_av" if len(class_names) > 1 else class_names[0]
    hota = read_summary(tracker_directory, overall_class)["HOTA"]
    assert hota == pytest.approx(100 * expected_hota, abs=1e-3)

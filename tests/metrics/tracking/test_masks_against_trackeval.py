"""The mask and large-vocabulary formats against TrackEval, on random datasets."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from reference.mask_tracking_data import (
    METHOD_ENTRY,
    build_dataset_entry,
    write_burst,
    write_dataset,
    write_robmots,
)
from trackeval import datasets as readers
from trackeval.metrics import CLEAR, HOTA, Count, Identity, JAndF, TrackMAP

QUIET = {"PRINT_CONFIG": False}
READER_CONFIG = QUIET | {
    "GT_FOLDER": "gt",
    "TRACKERS_FOLDER": ".",
    "TRACKERS_TO_EVAL": ["pred"],
    "TRACKER_SUB_FOLDER": "",
}
METRIC_FLAGS = ["--metric-names", "hota", "clear", "identity"]

pytestmark = [
    pytest.mark.parametrize("seed", range(int(os.environ.get("VISIONSCORE_SEEDS", "2")))),
    pytest.mark.filterwarnings("ignore:::trackeval", "ignore:::pycocotools"),
]


def assert_same_scores(outcome, reader, *extra_metrics, dataset="D", class_aliases=frozendict()):
    """Compare each class's sequences, their pooled scores, and both averages over classes."""
    assert outcome.status == 0, outcome.err

    def assert_same_record(metric, expected_values, class_name, sequence="all"):
        record = outcome.record(class_name, sequence, dataset=dataset)
        for key in metric.fields:
            location = f"{class_name}, {sequence}, {key}"
            if key.startswith(("AP_", "AR_")) and np.all(expected_values[key] == -1):
                assert record["values"][key] is None, location
            else:
                actual = record["curves"].get(key, record["values"][key])
                expected = expected_values[key]
                np.testing.assert_allclose(actual, expected, 1e-9, 1e-9, err_msg=location)

    _, sequences, class_names = reader.get_eval_info()
    raw_data = {name: reader.get_raw_seq_data("pred", name) for name in sorted(sequences)}
    data_by_class = {
        class_name: {
            sequence: reader.get_preprocessed_seq_data(data, class_name)
            for sequence, data in raw_data.items()
        }
        for class_name in class_names
    }
    for metric in (Count(), HOTA(), CLEAR(QUIET), Identity(QUIET), *extra_metrics):
        pooled_scores = {}
        for class_name, data_by_sequence in data_by_class.items():
            alias = class_aliases.get(class_name, class_name)
            sequence_scores = {}
            for sequence, data in data_by_sequence.items():
                if isinstance(metric, JAndF) and not data["num_gt_ids"]:
                    continue  # JAndF raises without a ground-truth track
                sequence_scores[sequence] = metric.eval_sequence(data)
                has_detections = data["num_gt_dets"] + data["num_tracker_dets"] > 0
                if has_detections and not isinstance(metric, TrackMAP):
                    assert_same_record(metric, sequence_scores[sequence], alias, sequence)
            if sequence_scores:
                pooled_scores[class_name] = metric.combine_sequences(sequence_scores)
                assert_same_record(metric, pooled_scores[class_name], alias)
        pooled_scores.pop("all", None)
        macro_average = metric.combine_classes_class_averaged(pooled_scores)
        micro_average = metric.combine_classes_det_averaged(pooled_scores)
        assert_same_record(metric, macro_average, "all")
        assert_same_record(metric, micro_average, "all_detections")


def test_mots_scores_match_trackeval(seed, score):
    outcome = score(*write_dataset("mots", seed), *METRIC_FLAGS, "jf")

    config = {"SKIP_SPLIT_FOL": True, "SEQ_INFO": {"0002": None, "0007": None}}
    assert_same_scores(outcome, readers.MOTSChallenge(READER_CONFIG | config), JAndF())


def test_kitti_mots_scores_match_trackeval(seed, score):
    outcome = score(*write_dataset("kitti_mots", seed), *METRIC_FLAGS, "jf")

    assert_same_scores(outcome, readers.KittiMOTS(READER_CONFIG.copy()), JAndF())


@pytest.mark.parametrize(("jf_matching", "optim_type"), [("j", "J"), ("jf", "J&F")])
def test_davis_scores_match_trackeval(seed, jf_matching, optim_type, score):
    outcome = score(*write_dataset("davis", seed, jf_matching=jf_matching))

    metric = JAndF()
    metric.optim_type = optim_type
    assert_same_scores(outcome, readers.DAVIS(READER_CONFIG.copy()), metric)


@pytest.mark.parametrize(("benchmark", "has_masks"), [("ovis", True), ("waymo", False)])
def test_robmots_scores_match_trackeval(seed, benchmark, has_masks, score):
    write_robmots(np.random.default_rng(seed), [benchmark])
    flags = [*METRIC_FLAGS, "jf"] if has_masks else METRIC_FLAGS
    outcome = score(build_dataset_entry("robmots"), METHOD_ENTRY, *flags)

    shutil.copytree("gt", "reference/val")
    shutil.copytree("pred", "val/pred")
    config = {"GT_FOLDER": "reference", "SPLIT_TO_EVAL": "val", "SUB_BENCHMARK": benchmark}
    reader = readers.RobMOTS(READER_CONFIG | config)
    extra_metrics = [JAndF()] if has_masks else []
    assert_same_scores(
        outcome, reader, *extra_metrics, dataset=f"D/{benchmark}", class_aliases={"all": "agnostic"}
    )


def test_youtube_vis_scores_match_trackeval(seed, score):
    outcome = score(*write_dataset("youtube_vis", seed), *METRIC_FLAGS, "jf", "trackmap")

    Path("gt").rename("youtube_vis_val")
    shutil.copytree("pred", "youtube_vis_val/pred")
    config = {"GT_FOLDER": "./", "TRACKERS_FOLDER": "./", "SPLIT_TO_EVAL": "val"}
    reader = readers.YouTubeVIS(READER_CONFIG | config)
    # TrackEval treats a ground-truth track that is matched to id 0 as unmatched.
    reader.global_tid_counter = 1
    area_ranges = [[0, 128**2], [128**2, 256**2], [256**2, 1e10]]
    track_map = TrackMAP(QUIET | {"USE_TIME_RANGES": False, "AREA_RANGES": area_ranges})
    assert_same_scores(outcome, reader, JAndF(), track_map)


@pytest.mark.parametrize("max_detections", [0, 4])
def test_tao_scores_match_trackeval(seed, max_detections, score):
    outcome = score(*write_dataset("tao", seed, max_detections=max_detections))

    reader = readers.TAO(READER_CONFIG | {"MAX_DETECTIONS": max_detections})
    assert_same_scores(outcome, reader, TrackMAP(QUIET))


@pytest.mark.parametrize("subset", ["all", "known"])
def test_tao_ow_scores_match_trackeval(seed, subset, score):
    outcome = score(*write_dataset("tao_ow", seed, subset=subset))

    assert_same_scores(outcome, readers.TAO_OW(READER_CONFIG | {"SUBSET": subset}), TrackMAP(QUIET))


@pytest.mark.parametrize("mode", ["class_guided", "exemplar_guided"])
def test_burst_scores_match_trackeval(seed, mode, score):
    is_exemplar_guided = mode == "exemplar_guided"
    write_burst(np.random.default_rng(seed), is_exemplar_guided)
    outcome = score(
        build_dataset_entry("burst", mode=mode), METHOD_ENTRY, *METRIC_FLAGS, "trackmap"
    )

    reader = readers.BURST(READER_CONFIG | {"EXEMPLAR_GUIDED": is_exemplar_guided})
    class_ids = reader.class_name_to_class_id
    class_aliases = {name: f"class_{class_id}" for name, class_id in class_ids.items()}
    assert_same_scores(outcome, reader, TrackMAP(QUIET), class_aliases=class_aliases)

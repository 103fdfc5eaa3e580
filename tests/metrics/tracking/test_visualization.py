"""The timelines in the HTML report."""

import re
from pathlib import Path

import numpy as np
from reference.box_tracking_data import FRAME, GT_ROWS, ID, build_rows
from reference.mask_tracking_data import write_dataset

from visionscore.metrics import tracking
from visionscore.utils.visualizations import FALSE_NEGATIVE_COLOR, TRUE_POSITIVE_COLOR


def test_timeline_shows_false_negative_and_id_switch(mot, monkeypatch):
    timelines, visualize_samples = [], tracking.visualize_samples

    def record_timelines(*arguments):
        timelines.extend(visualize_samples(*arguments))
        return timelines

    monkeypatch.setattr(tracking, "visualize_samples", record_timelines)
    # Target 2 is matched to id 12 until frame 5, missed in frame 6, and then matched to id 17.
    pred_rows = build_rows(track_id=np.where((ID == 2) & (FRAME > 6), 17, ID + 10))
    mot.write_sequence(GT_ROWS, pred_rows[(FRAME != 6) | (ID != 2)], length=8)

    mot.evaluate("--record-html", "report.html", "--num-workers", 1)

    (timeline,) = timelines
    label, (before_switch, false_negative, after_switch), switch_frames = timeline.rows[2]
    assert (label, switch_frames) == ("target 2", [7])
    assert before_switch == (2, 6, TRUE_POSITIVE_COLOR, "id 12")
    assert false_negative == (6, 7, FALSE_NEGATIVE_COLOR, "")
    assert (after_switch.start, after_switch.stop, after_switch.text) == (7, 9, "id 17")
    assert timeline.caption == "3 targets. Switches: 1, false negatives: 1, false positives: 0"


def test_videos_of_one_json_file_get_same_captions_together_and_separately(score):
    dataset_entry, method_entry = write_dataset("tao")

    def render_captions(**options):
        score(dataset_entry | options, method_entry, "--record-html", "report.html")
        return re.findall(r"\d+ targets?[^<]*Switches[^<]*", Path("report.html").read_text())

    names = ["val-a", "val-b", "val-c"]
    captions = render_captions()

    assert len(captions) == len(names)
    assert sorted(captions) == sorted(render_captions(sequences=[name])[0] for name in names)

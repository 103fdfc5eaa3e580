"""Result files that are decoded in chunks. Lowered limits make small files count as large."""

import codecs
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest

import visionscore
from visionscore.utils.engine import executors
from visionscore.utils.errors import InputError
from visionscore.utils.io import files, json_columns

METHOD = {"path": "results.json"}
DATASETS = {
    "coco": {"task": "detection", "format": "coco", "path": "gt.json"},
    "tao": {"task": "tracking", "format": "tao", "path": "gt.json"},
}
FLAGS = ("--num-workers", 2)


def create_records(seed=None):
    """Return five tracks through 40 images: the ground truth or, with a seed, a prediction."""
    rng = np.random.default_rng(seed)
    return [
        {
            "id": 5 * image + track + 1,
            "image_id": image,
            "video_id": 1,
            "track_id": track,
            "category_id": 1,
            "bbox": [100 * track + (int(rng.integers(10, 30)) if seed else 10), 10, 50, 50],
            **({"score": int(rng.integers(1, 10)) / 10} if seed else {"area": 2500}),
        }
        for image in range(1, 41)
        for track in range(1, 6)
    ]


def write_results(records):
    Path("results.json").write_text(json.dumps(records))


@pytest.fixture(params=DATASETS)
def dataset(request):
    video = {"id": 1, "name": "v", "neg_category_ids": [], "not_exhaustive_category_ids": []}
    ground_truth = {
        "videos": [video],
        "images": [{"id": index, "video_id": 1, "frame_index": index} for index in range(1, 41)],
        "categories": [{"id": 1, "name": "cat"}],
        "annotations": create_records(),
    }
    Path("gt.json").write_text(json.dumps(ground_truth))
    write_results(create_records(1))
    return DATASETS[request.param]


@pytest.fixture
def lower_limits(monkeypatch):
    """Return a function that lowers the limits, and returns the list of pids forked afterward."""

    def apply_limits():
        monkeypatch.setattr(files, "_LARGE_FILE_BYTES", 1000)
        monkeypatch.setattr(json_columns, "_CHUNK_BYTES", 500)
        monkeypatch.setattr(json_columns, "_MAX_RECORD_BYTES", 300)
        child_pids, fork = [], getattr(os, "fork", None)

        def record_fork():
            child_pids.append(fork())
            return child_pids[-1]

        monkeypatch.setattr(os, "fork", record_fork, raising=False)
        return child_pids

    return apply_limits


def add_to_all_records(**fields):
    return lambda records: json.dumps([record | fields for record in records]).encode()


def change_last_record(**changes):
    return lambda records: json.dumps([*records[:-1], records[-1] | changes]).encode()


VALID_ENCODERS = {
    "compact": add_to_all_records(),
    "bom": lambda records: codecs.BOM_UTF8 + json.dumps(records).encode(),
    "pretty": lambda records: json.dumps(records, indent=2).replace("\n", "\r\n").encode(),
    "long records": add_to_all_records(embedding=[0.5] * 300),
    "nested objects": add_to_all_records(parts=[{"a": 1}] * 30),
    "braces in text": add_to_all_records(note="}, {" * 30),
}
INVALID_ENCODERS = {
    "truncated": lambda records: json.dumps(records).encode()[:-200],
    "nan": change_last_record(score=float("nan")),
    "text id": change_last_record(image_id="frame40"),
    "short box": change_last_record(bbox=[1, 2, 3]),
}


@pytest.mark.parametrize("name", VALID_ENCODERS | INVALID_ENCODERS)
def test_chunked_file_gives_same_results_and_errors(dataset, score, lower_limits, name):
    Path("results.json").write_bytes((VALID_ENCODERS | INVALID_ENCODERS)[name](create_records(1)))
    expected = score(dataset, METHOD, "--no-cache", "--num-workers", 1)
    child_pids = lower_limits()

    actual = score(dataset, METHOD, *FLAGS)

    assert actual.status == expected.status == (0 if name in VALID_ENCODERS else 2)
    assert (actual.results, actual.err) == (expected.results, expected.err)
    if dataset["format"] == "coco" and sys.platform == "linux":
        assert child_pids


def test_rewritten_file_with_same_size_and_mtime_misses_cache(dataset, score, lower_limits):
    lower_limits()
    first, before = score(dataset, METHOD, *FLAGS), os.stat("results.json")
    write_results(create_records(2))
    os.utime("results.json", ns=(before.st_atime_ns, before.st_mtime_ns))

    second = score(dataset, METHOD, *FLAGS)

    assert os.stat("results.json").st_size == before.st_size
    assert first.results != second.results == score(dataset, METHOD, "--no-cache").results


def test_file_replaced_between_chunk_reads_is_rejected(lower_limits):
    lower_limits()
    write_results(create_records(1))
    content = files.InputFile("results.json").open_bytes()
    Path("next.json").write_text(json.dumps(create_records(2)))
    os.replace("next.json", "results.json")

    with pytest.raises(InputError, match=r"results\.json: changed while"):
        content[100:200]


def test_library_starts_no_process(dataset, score, lower_limits):
    expected = score(dataset, METHOD, "--no-cache")
    child_pids = lower_limits()

    records = visionscore.evaluate({"D": dataset}, {"M": {"D": METHOD}}, num_workers=2)

    assert not child_pids
    assert records[0]["values"] == expected.results["scores"][0]["values"]


def test_unwritable_temporary_file_keeps_results(dataset, score, lower_limits, monkeypatch):
    def open_read_only_file():
        return open("gt.json", "rb")

    expected = score(dataset, METHOD, "--no-cache")
    lower_limits()
    monkeypatch.setattr(executors, "TemporaryFile", open_read_only_file)

    assert score(dataset, METHOD, *FLAGS).results == expected.results

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT

from visionscore.metrics.sod import FORMATS
from visionscore.utils.engine import cache
from visionscore.utils.engine.cache import Cache


@pytest.fixture
def batch_sizes(monkeypatch):
    """The number of samples in each batch whose predictions were decoded."""
    sizes, read_prediction = [], FORMATS["image"].read_prediction

    def read_and_count(reader, files, ground_truth, executor):
        sizes.append(len(ground_truth))
        return read_prediction(reader, files, ground_truth, executor)

    monkeypatch.setattr(FORMATS["image"], "read_prediction", read_and_count)
    return sizes


def list_entries():
    return sorted(Path(os.environ["VISIONSCORE_CACHE"]).rglob("*.statistics"))


def test_cached_run_equals_fresh_run_for_all_tasks(run_demo):
    fresh, first, cached = run_demo("--no-cache"), run_demo(), run_demo()

    assert list_entries()
    assert fresh.path.read_bytes() == first.path.read_bytes() == cached.path.read_bytes()
    assert (fresh.out, fresh.err) == (cached.out, cached.err)


def test_no_cache_flag_writes_no_entry(masks, run_eval):
    run_eval(*masks.flags, "--no-cache")

    assert list_entries() == []


def test_added_method_is_the_only_one_computed(masks, run_eval, batch_sizes):
    masks.write(["A"], {"good": 1})
    run_eval(*masks.flags)
    masks.write(["A"], {"good": 1, "new": 2})
    batch_sizes.clear()

    outcome = run_eval(*masks.flags)

    assert batch_sizes == [3]
    assert outcome.values(method="new")["mae"] == pytest.approx(0.2)


@pytest.mark.parametrize(("role", "mae"), [("good", (0.3 + 0.2) / 3), ("gt", (0.2 + 0.2) / 3)])
def test_changed_file_with_old_timestamp_is_computed_again(masks, run_eval, role, mae):
    run_eval(*masks.flags)
    path = Path(role, "A/0.png")
    status = path.stat()
    path.write_bytes(Path("poor/A/0.png").read_bytes())
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    outcome = run_eval(*masks.flags)

    assert outcome.values(dataset="A", method="good")["mae"] == pytest.approx(mae)


def test_key_depends_on_options_metrics_and_code(masks, score, batch_sizes, monkeypatch):
    dataset, method = {"path": "gt/A"}, {"path": "good/A"}
    score(dataset, method)
    score(dataset, method)
    assert batch_sizes == [3]

    score(dataset | {"mask_threshold": 7}, method)
    score(dataset, method | {"pred_transpose": False})
    score(dataset, method, "--metric-names", "mae")
    monkeypatch.setattr(cache, "compute_code_digest", lambda: "edited")
    score(dataset, method)

    assert batch_sizes == [3] * 5


def test_interrupted_run_resumes_at_unfinished_batch(masks, run_eval, batch_sizes, monkeypatch):
    masks.write(["A"], {"good": 1}, images=30)
    reader_type = FORMATS["image"]
    monkeypatch.setattr(reader_type, "max_batch_samples", 10)
    with monkeypatch.context() as patch:
        read_ground_truth = reader_type.read_ground_truth

        def interrupt_third_batch(reader, samples):
            if len(batch_sizes) == 2:
                raise KeyboardInterrupt
            return read_ground_truth(reader, samples)

        patch.setattr(reader_type, "read_ground_truth", interrupt_third_batch)
        assert run_eval(*masks.flags, "--num-workers", 1).status == 130

    outcome = run_eval(*masks.flags)

    assert batch_sizes == [10, 10, 10]
    assert outcome.values()["mae"] == pytest.approx(0.1)


@pytest.mark.parametrize(
    "corrupt", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\x07"]
)
def test_corrupt_entry_is_computed_again(masks, run_eval, corrupt):
    first = run_eval(*masks.flags)
    for path in list_entries():
        path.write_bytes(corrupt(path.read_bytes()))

    second = run_eval(*masks.flags)

    assert (second.status, second.err, second.results) == (0, "", first.results)


def test_unwritable_cache_directory_emits_no_message(masks, run_eval, monkeypatch):
    monkeypatch.setenv("VISIONSCORE_CACHE", "datasets.json/cache")

    outcome = run_eval(*masks.flags)

    assert (outcome.status, outcome.err) == (0, "")
    assert outcome.values(dataset="A", method="poor")["mae"] == pytest.approx(0.3)


def test_full_cache_evicts_oldest_entries():
    store = Cache(Path("small"), max_bytes=200_000)
    statistics = {"fold": {"metric": {"table": {"sample_index": np.arange(1000)}}}}
    keys = [store.compute_key(index) for index in range(100)]

    for key in keys:
        store.write_entry(key, statistics)

    assert sum(path.stat().st_size for path in Path("small").iterdir()) <= 200_000
    assert store.read_entry(keys[0]) is None
    table = store.read_entry(keys[-1])["fold"]["metric"]["table"]
    assert table["sample_index"].tolist() == list(range(1000))


def test_concurrent_runs_share_the_cache(masks):
    masks.write(["A"], {"good": 1, "poor": 3}, images=60)
    command = [sys.executable, ROOT / "eval.py", *masks.flags, "--metric-names", "mae"]

    runs = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]

    tables = [run.communicate()[0].splitlines()[-2:] for run in runs]
    assert tables == [["| good    | 0.100 |", "| poor    | 0.300 |"]] * 2

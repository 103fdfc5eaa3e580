"""The code paths for large inputs, forced on the small cases."""

import pytest
from support import case_names, nan_for_none, read_case, unpack_case

from visionscore.metrics.core import geometry
from visionscore.metrics.detection import batch
from visionscore.utils.io import files, json_columns

CASES = [n for n in case_names() if n.startswith("detection/") and "refusal" not in read_case(n)]


def collect_values(outcome):
    return {
        (record["dataset"], record["method"], record["class"], key): nan_for_none(value)
        for record in outcome.results["scores"]
        for key, value in record["values"].items()
    }


@pytest.mark.parametrize("name", CASES)
def test_sweep_chunks_and_batch_parts_keep_scores(name, run_eval, monkeypatch):
    flags = [*unpack_case(name), "--no-cache", "--num-workers", 2]
    expected = run_eval(*flags)
    monkeypatch.setattr(geometry, "_MIN_DENSITY_FOR_SWEEP", 0)
    monkeypatch.setattr(batch, "_PART_COST", 200)
    monkeypatch.setattr(files, "_LARGE_FILE_BYTES", 1000)
    monkeypatch.setattr(json_columns, "_CHUNK_BYTES", 1000)

    actual = run_eval(*flags)

    assert collect_values(expected)
    assert collect_values(actual) == pytest.approx(collect_values(expected), abs=1e-12, nan_ok=True)
    assert actual.results["pairs"] == expected.results["pairs"]

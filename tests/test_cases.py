"""Each case's expected values come from the reference tool or derivation in its `source`."""

import json
from pathlib import Path

import pytest
from support import case_names, nan_for_none, read_case, unpack_case

KEY_FIELDS = ("dataset", "method", "class", "sequence")


def get_record_key(record):
    return tuple(str(record.get(field, "all")) for field in KEY_FIELDS)


@pytest.mark.parametrize("name", case_names())
def test_case_gives_expected_scores_or_error(name, run_eval):
    case, outcome = read_case(name), run_eval(*unpack_case(name))

    assert outcome.status == (2 if "refusal" in case else 0), outcome.err
    records = {get_record_key(record): record for record in outcome.results["scores"]}
    if "refusal" in case:
        assert [word for word in case["refusal"] if word.lower() not in outcome.err.lower()] == []
        methods = json.loads(Path("methods.json").read_bytes())
        pairs = {(name, method) for method in methods for name in methods[method]}
        assert not pairs or pairs - {key[:2] for key in records}
    tolerance = case.get("tolerance", 1e-9)
    for expected in case.get("scores", []):
        for field in ("values", "curves"):
            for key, value in expected.get(field, {}).items():
                actual = nan_for_none(records[get_record_key(expected)][field][key])
                approximate_value = pytest.approx(
                    nan_for_none(value), tolerance, tolerance, nan_ok=True
                )
                assert actual == approximate_value, (*get_record_key(expected), key)

import numpy as np
import pytest

from visionscore.tools import append_results


@pytest.mark.parametrize(("flags", "expected_value"), [([], 1), (["--overwrite"], 2)])
def test_append_adds_entries_and_keeps_existing_unless_overwrite(flags, expected_value):
    np.save("old.npy", {"A": {"x": {"sm": 1}}})
    np.save("new.npy", {"A": {"x": {"sm": 2}, "z": {"sm": 4}}, "B": {"y": {"sm": 3}}})
    files = ["--old-npy", "old.npy", "--new-npy", "new.npy", "--out-npy", "old.npy"]

    assert append_results.main([*files, "--method-names", "x", "y", *flags]) == 0

    merged = np.load("old.npy", allow_pickle=True).item()
    assert merged == {"A": {"x": {"sm": expected_value}}, "B": {"y": {"sm": 3}}}


def test_appending_curves_to_values_exits_2(capsys):
    np.save("old.npy", {"A": {"x": {"sm": 1}}})
    np.save("new.npy", {"A": {"y": {"em": [1, 2]}}})

    assert append_results.main(["--old-npy=old.npy", "--new-npy=new.npy", "--out-npy=out"]) == 2
    assert "holds curves, but old.npy holds values" in capsys.readouterr().err

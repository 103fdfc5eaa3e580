"""Format detection for --gt and --pred."""

import json
import shutil
from pathlib import Path

import pytest
from support import case_names, read_case, unpack_case


@pytest.mark.parametrize("name", [name for name in case_names() if name.startswith("action/")])
def test_discovery_detects_format_of_each_case(name, run_eval):
    unpack_case(name)
    methods = json.loads(Path("methods.json").read_text())
    for dataset, entry in json.loads(Path("datasets.json").read_text()).items():
        paths = [entries[dataset]["path"] for entries in methods.values()]

        outcome = run_eval("--gt", entry["path"], "--pred", *paths, "--missing", "empty")

        assert f'"task": "action", "format": "{entry.get("format", "oad")}"' in outcome.err
        assert outcome.status == (2 if "refusal" in read_case(name) else 0), outcome.err


def test_sibling_outputs_are_folds_unless_beside_ground_truth(
    generate_samples, write_samples, run_eval
):
    write_samples("framewise", generate_samples("framewise"))
    for path in ("group/one", "group/two"):
        shutil.copytree("run", path)

    folds = run_eval("--gt", "gt", "--pred", "group")
    shutil.move("gt", "group")
    methods = run_eval("--gt", "group/gt", "--pred", "group")

    assert "one, two in group as folds" in folds.err
    assert (folds.results["methods"], methods.results["methods"]) == (["group"], ["one", "two"])

"""Recognition of amodal files from --gt and --pred."""

import json
import shutil
from pathlib import Path

import pytest
from support import ROOT, case_names, read_case, unpack_case

DEMO = ROOT / "examples" / "data" / "amodal"


@pytest.mark.parametrize("name", [name for name in case_names() if name.startswith("amodal/")])
def test_discovery_detects_task_of_each_case(name, run_eval):
    unpack_case(name)
    case, methods = read_case(name), json.loads(Path("methods.json").read_text())

    outcome = run_eval("--gt", "gt", "--pred", *methods, *case.get("args", []))

    assert '"task": "amodal"' in outcome.err
    assert outcome.status == (2 if "refusal" in case else 0), outcome.err


@pytest.mark.parametrize("is_zipped", [False, True])
def test_discovery_finds_each_method_in_parent_directory(is_zipped, run_eval):
    shutil.copytree(DEMO / "truth", "val")
    gt_path = shutil.make_archive("gt", "zip", ".", "val") if is_zipped else DEMO / "truth"

    outcome = run_eval("--gt", gt_path, "--pred", DEMO, "--metric-names", "pq")

    assert {"Baseline", "Ours", "Strong"} <= set(outcome.results["methods"])

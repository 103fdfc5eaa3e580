import json
import signal
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from support import ROOT, MaskDirectories

from visionscore import eval as eval_script
from visionscore.metrics import TASKS

# A shell starts background jobs with Ctrl-C ignored, and some tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Outcome:
    status: int
    out: str
    err: str
    results: dict
    path: Path

    def values(self, **fields):
        return self.record(**fields)["values"]

    def record(self, class_name="all", sequence="all", **fields):
        """The only record of that class and sequence, and of any `dataset` or `method` given."""
        fields |= {"class": class_name, "sequence": sequence}
        (record,) = [r for r in self.results["scores"] if fields.items() <= r.items()]
        return record


@pytest.fixture(autouse=True)
def _use_empty_directory(tmp_path, tmp_path_factory, monkeypatch):
    """Each test works in an empty directory, with a result cache of its own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VISIONSCORE_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _remove_plugins(monkeypatch):
    """Undo what loading a plugin does to this process."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for task in TASKS.values():
        for registry in (task.METRICS, task.FORMATS):
            for name in [name for name in registry if not registry.is_builtin(name)]:
                del registry[name]


@pytest.fixture
def run_eval(capsys, tmp_path_factory):
    """Run eval.py with these flags, and read its JSON record."""

    def run_with_flags(*flags):
        record = tmp_path_factory.mktemp("record") / "scores.json"
        capsys.readouterr()
        status = eval_script.main([*map(str, flags), "--record-json", str(record)])
        results = json.loads(record.read_bytes()) if record.exists() else {"scores": []}
        return Outcome(status, *capsys.readouterr(), results, record)

    return run_with_flags


@pytest.fixture
def score(run_eval):
    """Score method `M` on dataset `D`, given their two config entries."""

    def score_entries(dataset, method, *flags):
        Path("datasets.json").write_text(json.dumps({"D": dataset}))
        Path("methods.json").write_text(json.dumps({"M": {"D": method}}))
        return run_eval("--dataset-json", "datasets.json", "--method-json", "methods.json", *flags)

    return score_entries


@pytest.fixture
def run_demo(run_eval):
    datasets, methods = (ROOT / "configs" / kind / "demo.yaml" for kind in ("datasets", "methods"))
    return lambda *flags: run_eval("--dataset-json", datasets, "--method-json", methods, *flags)


@pytest.fixture
def masks():
    """Two sod datasets and methods in the working directory, with eval.py's flags for them."""
    return MaskDirectories()

"""The tasks' listing, lazy imports, the docstrings' examples, and the built package."""

import doctest
import os
import shutil
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from support import ROOT

import visionscore
from visionscore.metrics import TASKS

SOURCES = {
    ".".join(("visionscore", *path.relative_to(ROOT).with_suffix("").parts)): path
    for package in ("metrics", "utils")
    for path in sorted((ROOT / package).rglob("*.py"))
}
TASK_LISTING = {
    *("__init__.py", "structures.py", "batch.py", "formats", "metrics"),
    *("discovery.py", "diagnostics.py", "visualization.py"),
}
OPTIONAL_LISTING = {"figures.py", "export.py", "__pycache__"}
SCRIPTS = [path for path in ROOT.glob("tools/*.py") if path.read_text().startswith("#!")]


def run_python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True, **options)


@pytest.mark.parametrize("task", TASKS)
def test_every_task_has_the_same_listing(task):
    names = {path.name for path in (ROOT / "metrics" / task).iterdir()} - OPTIONAL_LISTING

    assert names == TASK_LISTING | ({"detection_eval"} if task == "detection" else set())
    assert (ROOT / "metrics" / task / "formats/arrays.py").exists()


def test_every_public_name_resolves():
    assert all(getattr(visionscore, name) is not None for name in visionscore.__all__)


@pytest.mark.parametrize(
    "name", [name for name in SOURCES if b">>> " in SOURCES[name].read_bytes()]
)
def test_docstring_examples_pass(name):
    outcome = doctest.testmod(import_module(name.removesuffix(".__init__")))

    assert (outcome.failed, outcome.attempted > 0) == (0, True)


@pytest.mark.parametrize("script", [ROOT / "eval.py", ROOT / "plot.py", *SCRIPTS], ids=str)
def test_help_runs_from_any_directory_without_numpy(script):
    run = run_python("-X", "importtime", script, "--help")

    assert run.stdout.startswith("usage:")
    assert "numpy" not in run.stderr


def test_run_imports_only_its_task_format_metrics_and_recorders():
    program = "import sys, visionscore.eval as e; e.main(); print(*sys.modules)"
    flags = [f"--{kind}-json={ROOT}/configs/{kind}s/demo.yaml" for kind in ("dataset", "method")]
    flags += ["--include-datasets=Pedestrians", "--metric-names=identity"]

    run = run_python("-c", program, *flags, env=os.environ | {"PYTHONPATH": str(ROOT)})

    modules = set(run.stdout.splitlines()[-1].split())
    assert "visionscore.metrics.tracking.metrics.identity" in modules
    assert modules.isdisjoint(
        {f"visionscore.metrics.{task}" for task in TASKS if task != "tracking"}
        | {"visionscore.metrics.tracking.metrics.hota", "visionscore.metrics.tracking.formats.tao"}
        | {"visionscore.utils.recorders.xlsx", "matplotlib", "cv2", "importlib.metadata"}
    )


def test_missing_library_gives_one_message(masks):
    command = [sys.executable, "-S", ROOT / "eval.py", *masks.flags]  # -S hides site-packages.

    run = subprocess.run(command, capture_output=True, text=True)

    (message,) = run.stderr.splitlines()
    assert run.returncode == 2
    assert "pip install -r requirements.txt" in message


def test_wheel_scores_demo_beside_other_packages_named_utils_and_metrics():
    ignored = shutil.ignore_patterns(".*", "tests", "build", "output", "*.egg-info", "*venv*")
    shutil.copytree(ROOT, "source", ignore=ignored)
    run_python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source")
    shutil.unpack_archive(next(Path("dist").iterdir()), "site", "zip")
    shutil.rmtree("source")
    for name in ("utils", "metrics"):
        Path(name).mkdir()
        Path(name, "__init__.py").write_text("raise ImportError('the wrong package')")
    flags = [
        f"--{kind}-json=site/visionscore/configs/{kind}s/demo.yaml"
        for kind in ("dataset", "method")
    ]

    program = "import sys, visionscore.eval as e; print(e.__file__); sys.exit(e.main())"
    run = run_python("-c", program, *flags, env=os.environ | {"PYTHONPATH": "site"})

    assert Path(run.stdout.splitlines()[0]).resolve() == Path("site/visionscore/eval.py").resolve()
    assert "Dataset: Salient" in run.stdout
    assert {path.name.partition("-")[0] for path in Path("site").iterdir()} == {"visionscore"}

"""Inputs that tests share: the cases under tests/cases, and directories of masks."""

import json
import shutil
from itertools import product
from pathlib import Path
from urllib.parse import quote

import cv2
import numpy as np

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests" / "cases"
CONFIG_FLAGS = ["--dataset-json", "datasets.json", "--method-json", "methods.json"]


def case_names():
    return sorted(path.parent.relative_to(CASES).as_posix() for path in CASES.rglob("case.json"))


def read_case(name):
    return json.loads((CASES / name / "case.json").read_bytes())


def unpack_case(name):
    """Copy a case's files to the working directory, and return eval.py's flags for it."""
    shutil.copytree(CASES / name, ".", dirs_exist_ok=True, copy_function=shutil.copyfile)
    if Path("data.zip").exists():
        shutil.unpack_archive("data.zip")
    return [*CONFIG_FLAGS, *read_case(name).get("args", [])]


def nan_for_none(value):
    if isinstance(value, list):
        return list(map(nan_for_none, value))
    return np.nan if value is None else value


class MaskDirectories:
    """Each mask is white on its left half. A method with error e is wrong in e of 10 columns,
    so its MAE is e / 10."""

    def __init__(self):
        self.flags = CONFIG_FLAGS
        self.write(["A", "B"], {"good": 1, "poor": 3})

    def write(self, datasets, errors, images=3):
        for dataset, (role, error), index in product(
            datasets, {"gt": 0, **errors}.items(), range(images)
        ):
            path = self.get_directory(role, dataset) / f"{index}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            image = np.tile(np.arange(10) < 5 + error, (8, 1)).astype(np.uint8) * 255
            path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
        entries = {
            role: {name: {"path": str(self.get_directory(role, name))} for name in datasets}
            for role in ["gt", *errors]
        }
        Path("datasets.json").write_text(json.dumps(entries.pop("gt")))
        Path("methods.json").write_text(json.dumps(entries))

    def get_directory(self, role, dataset):
        return Path(quote(role, safe=""), quote(dataset, safe=""))

from pathlib import Path

import pytest
from reference.box_tracking_data import format_rows

import visionscore
from visionscore.metrics.tracking import METRICS


class MotFiles:
    """Writes a MOTChallenge dataset to gt/ and one method's predictions to results/."""

    def __init__(self, score):
        self._score = score
        self.dataset_entry = {"task": "tracking", "path": "gt"}

    def write_sequence(self, ground_truth, prediction, name="walk", length=None, metadata=""):
        """Write each input, given as rows or text, and seqinfo.ini if there is a `length`."""
        contents = {f"gt/{name}/gt/gt.txt": ground_truth, f"results/{name}.txt": prediction}
        for path, content in contents.items():
            Path(path).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else format_rows(content)
            Path(path).write_text(text, newline="")
        if length:
            Path(f"gt/{name}/seqinfo.ini").write_text(f"[Sequence]\nseqLength={length}\n{metadata}")
        return self

    def evaluate(self, *flags, pred_options=None, **dataset_options):
        method_entry = {"path": "results", **(pred_options or {})}
        return self._score(self.dataset_entry | dataset_options, method_entry, *flags)


@pytest.fixture
def mot(score):
    return MotFiles(score)


@pytest.fixture
def register_metric():
    """Register tracking metrics for the duration of one test."""
    names = []

    def register_temporarily(name, metric, **options):
        visionscore.register_metric("tracking", name, metric, **options)
        names.append(name)

    yield register_temporarily
    for name in names:
        del METRICS[name]

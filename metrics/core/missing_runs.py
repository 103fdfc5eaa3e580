"""Finds runs of consecutive samples without predictions, which suggest a lost shard of results."""

import numpy as np

from ...utils.array_types import BoolArray

_MIN_RUN_FRACTION = 0.01
_SIGNIFICANCE_LEVEL = 1e-4


def find_improbable_missing_run(has_prediction: BoolArray) -> range:
    """Return the first longest run of False if chance does not explain it, else an empty range.

    ``has_prediction`` is in the order in which samples are sharded. Under the null hypothesis,
    samples lack predictions independently, at the rate observed outside the run.
    """
    bounds = np.r_[-1, np.flatnonzero(has_prediction), len(has_prediction)]
    longest = np.diff(bounds).argmax()
    run = range(bounds[longest] + 1, bounds[longest + 1])
    sample_count, predicted_count = len(has_prediction), np.count_nonzero(has_prediction)
    if not predicted_count or len(run) < sample_count * _MIN_RUN_FRACTION:
        return range(0)
    missing_rate = 1 - predicted_count / (sample_count - len(run) + 1)
    # Union bound: a run can start after each sample that has a prediction.
    p_value = predicted_count * missing_rate ** len(run)
    return run if p_value <= _SIGNIFICANCE_LEVEL else range(0)

"""Random masks and maps, scored by visionscore and by PySODMetrics."""

from pathlib import Path

import cv2
import numpy as np
import py_sod_metrics as peer
import pytest

HANDLERS = {
    "precision": peer.PrecisionHandler,
    "recall": peer.RecallHandler,
    "iou": peer.IOUHandler,
    "dice": peer.DICEHandler,
    "specificity": peer.SpecificityHandler,
    "ber": peer.BERHandler,
    "oa": peer.OverallAccuracyHandler,
    "fmeasure": peer.FmeasureHandler,
}


def generate_pairs(seed):
    rng = np.random.default_rng(seed)
    for index in range(8):
        size = tuple(rng.integers(30, 90, 2).tolist()) if index < 7 else (4500, 30)
        noise = [cv2.resize(rng.standard_normal((6, 6)), size) for _ in range(2)]
        mask = (noise[0] > np.quantile(noise[0], rng.uniform(0.4, 0.9))) & (index > 0)
        logit = 4 * mask - 2 + 2 * noise[1] + rng.normal(0, 0.4, mask.shape)
        low, high = rng.integers(0, 60), rng.integers(150, 256)
        yield mask.astype(np.uint8) * 255, (low + (high - low) / (1 + np.exp(-logit))).astype("u1")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("seed", range(6))
def test_values_and_curves_match_pysodmetrics(seed, score):
    modes = {"with_dynamic": True, "with_adaptive": True, "with_binary": True}
    ratios = peer.FmeasureV2({name: handler(**modes) for name, handler in HANDLERS.items()})
    reference_metrics = [
        peer.Smeasure(),
        peer.WeightedFmeasure(),
        peer.MAE(),
        peer.Emeasure(),
        ratios,
    ]
    for directory in ("gt", "pred"):
        Path(directory).mkdir()
    for index, (mask, levels) in enumerate(generate_pairs(seed)):
        cv2.imwrite(f"gt/{index}.png", mask)
        cv2.imwrite(f"pred/{index}.png", levels)
        for metric in reference_metrics:
            metric.step(pred=levels, gt=mask)
    expected = {
        key: value for metric in reference_metrics for key, value in metric.get_results().items()
    }

    names = ["sm", "wfm", "mae", "em", *HANDLERS, *(f"sample_bi{name}" for name in HANDLERS)]
    record = score({"path": "gt"}, {"path": "pred"}, "--metric-names", *names).record()

    values = {key: expected[key] for key in ("sm", "wfm", "mae")} | {"adpem": expected["em"]["adp"]}
    curves = {"em": expected["em"]["curve"]}
    for name in HANDLERS:
        values[f"adp{name}"] = expected[name]["adaptive"]
        values[f"sample_bi{name}"] = expected[name]["binary"]
        curves[name] = expected[name]["dynamic"]
    assert {key: record["values"][key] for key in values} == pytest.approx(values, abs=1e-9)
    for key, curve in curves.items():
        assert record["curves"][key] == pytest.approx(curve[::-1].tolist(), abs=1e-9), key

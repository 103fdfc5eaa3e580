"""Two segmentation metrics: a function of one image, and a class that pools pixels.

python eval.py --plugin examples/plugins/mask_metrics.py ... --metric-names max_error area_ratio
"""

import numpy as np

import visionscore


def compute_max_error(prediction, ground_truth):
    return float(abs(prediction - ground_truth).max())


class AreaRatio(visionscore.AdditiveMetric, frozen=True):
    """The predicted foreground area over the true one, both summed over all images."""

    area_threshold: float = 0.5  # A field is an option of the dataset.

    def declare_outputs(self, dataset):
        return [visionscore.ValueSpec("area_ratio", headline=True, value_range=(0, None))]

    def compute_terms(self, batch):
        samples = [batch.get_sample_arrays(index) for index in range(batch.sample_count)]
        return {
            "pred_area": [(prediction > self.area_threshold).sum() for prediction, _ in samples],
            "gt_area": [mask.sum() for _, mask in samples],
        }

    def compute_values(self, sums):
        gt_area = np.where(sums["gt_area"] > 0, sums["gt_area"], np.nan)
        return {"area_ratio": sums["pred_area"] / gt_area}


visionscore.register_metric("sod", "max_error", compute_max_error, better="lower")
visionscore.register_metric("sod", "area_ratio", AreaRatio)

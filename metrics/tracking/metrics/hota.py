"""HOTA (Luiten et al., IJCV 2021, arXiv:2009.07736), as TrackEval computes it."""

import numpy as np

from ....utils.additive_metric import AdditiveMetric
from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import CurveSpec, ValueSpec, declare_count, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table
from ...core.arrays import EPS, divide_or_default, factorize_labels
from ...core.assignment import solve_assignment
from ..batch import TrackingBatch
from .conventions import compute_ratio

ALPHAS = 0.05 + np.arange(19) * 0.05
_SECONDARY_KEYS = ("DetRe", "DetPr", "AssRe", "AssPr", "LocA", "OWTA")


class Hota(AdditiveMetric[TrackingBatch], frozen=True):
    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec | CurveSpec]:
        means = [declare_percent(key, curve=key, headline=True) for key in ("HOTA", "DetA", "AssA")]
        means += [declare_percent(key, curve=key) for key in _SECONDARY_KEYS]
        means += [declare_count("HOTA_TP", curve="HOTA_TP")]
        means += [declare_count(key, curve=key, better="lower") for key in ("HOTA_FN", "HOTA_FP")]
        keys = [spec.key for spec in means]
        curves = [CurveSpec(key, y_label=key, x_label="alpha", x=(0.05, 0.95)) for key in keys]
        return [*means, *map(declare_percent, ("HOTA(0)", "LocA(0)", "HOTALocA(0)")), *curves]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        matches = _match_frames(batch)
        similarities = batch.pairs.similarities[matches]
        levels = np.searchsorted(ALPHAS - EPS, similarities, side="right")
        link_by_match, links = factorize_labels(batch.links.index_by_pair[matches])
        gt_tracks, pred_tracks = batch.links.gt_tracks[links], batch.links.pred_tracks[links]
        units = batch.gt_tracks.unit_indices[gt_tracks]
        gt_lengths = batch.gt_tracks.lengths[gt_tracks]
        pred_lengths = batch.pred_tracks.lengths[pred_tracks]

        def sum_links(terms: FloatArray) -> FloatArray:
            return np.stack([batch.sum_by_unit(units, row) for row in terms], axis=1)

        match_counts = _sum_by_alpha(levels, link_by_match, len(links))
        squares, true_positives = match_counts * match_counts, sum_links(match_counts)
        overlap_sums = _sum_by_alpha(levels, units[link_by_match], batch.unit_count, similarities)
        return batch.build_table(
            tp=true_positives,
            fn=batch.gt_counts[:, None] - true_positives,
            fp=batch.pred_counts[:, None] - true_positives,
            association=sum_links(squares / (gt_lengths + pred_lengths - match_counts)),
            association_recall=sum_links(squares / gt_lengths),
            association_precision=sum_links(squares / pred_lengths),
            similarity=overlap_sums.T,
        )

    def compute_values(self, sums: Values) -> Values:
        tp, fn, fp = sums["tp"], sums["fn"], sums["fp"]
        detection, recall = compute_ratio(tp, tp + fn + fp), compute_ratio(tp, tp + fn)
        association = compute_ratio(sums["association"], tp)
        hota = np.sqrt(detection * association)
        # Without a true positive the paper leaves LocA undefined; published tables have 1.
        localization = divide_or_default(sums["similarity"], tp, default=1)
        return {
            "HOTA": hota,
            "DetA": detection,
            "AssA": association,
            "DetRe": recall,
            "DetPr": compute_ratio(tp, tp + fp),
            "AssRe": compute_ratio(sums["association_recall"], tp),
            "AssPr": compute_ratio(sums["association_precision"], tp),
            "LocA": localization,
            "OWTA": np.sqrt(recall * association),
            "HOTA_TP": tp,
            "HOTA_FN": fn,
            "HOTA_FP": fp,
            "HOTA(0)": hota[..., 0],
            "LocA(0)": localization[..., 0],
            "HOTALocA(0)": hota[..., 0] * localization[..., 0],
        }


def _match_frames(batch: TrackingBatch) -> IntArray:
    """Return the matched pairs, for all alphas. Weights are similarity times track alignment."""
    (gt_rows, pred_rows, similarities), links = batch.pairs, batch.links
    unions = np.bincount(gt_rows, similarities)[gt_rows].astype(np.float64, copy=False)
    unions += np.bincount(pred_rows, similarities)[pred_rows]
    unions -= similarities
    unions[unions <= EPS] = np.inf
    soft_counts = links.sum_pairs(np.divide(similarities, unions, out=unions))
    lengths = batch.gt_tracks.lengths[links.gt_tracks]
    lengths += batch.pred_tracks.lengths[links.pred_tracks]
    weights = (soft_counts / (lengths - soft_counts))[links.index_by_pair]
    weights *= similarities
    return solve_assignment(batch.build_frame_graph(batch.pairs)._replace(weights=weights))


def _sum_by_alpha(
    levels: IntArray, groups: IntArray, group_count: int, values: FloatArray | None = None
) -> FloatArray:
    """Count the matches that pass each alpha, or sum their ``values``: (alpha_count, group_count).

    A match's level is the number of alphas that it passes.
    """
    level_count = len(ALPHAS) + 1
    sums = np.bincount(levels * group_count + groups, values, level_count * group_count)
    histogram = sums.reshape(level_count, group_count)
    return np.asarray(np.cumsum(histogram[:0:-1], axis=0, dtype=np.float64)[::-1])

"""ID-Euclidean (Sundararaman et al., CVPR 2021, arXiv:2103.13516): the fraction of the targets'
path length that is covered under one id each."""

import numpy as np

from ....utils.additive_metric import CLASS_COUNT, SAMPLE_COUNT, AdditiveMetric
from ....utils.array_types import FloatArray, IntArray
from ....utils.datasets import DatasetInfo
from ....utils.results import ValueSpec, declare_percent
from ....utils.scores import Values
from ....utils.statistics import Table, sum_by_group
from ...core.arrays import argsort_stable, divide_or_default
from ..batch import TrackingBatch
from .conventions import DENSE_BOXES, Threshold


class IdEuclidean(AdditiveMetric[TrackingBatch], frozen=True):
    """``ideucl_threshold`` is the minimum similarity; the option ``threshold`` overrides it."""

    ideucl_threshold: Threshold = 0.4

    required_inputs = frozenset({DENSE_BOXES})

    def declare_outputs(self, dataset: DatasetInfo) -> list[ValueSpec]:
        return [declare_percent("IDEucl", headline=True)]

    def compute_terms(self, batch: TrackingBatch) -> Table:
        # For corner and size this is not the center, but published CroHD scores depend on it.
        first_half, second_half = batch.gt_index.get_shapes().split_coordinates()
        points = (first_half + second_half) / 2
        tracks, links = batch.gt_tracks, batch.links
        candidates = np.flatnonzero(batch.pairs.similarities >= self.ideucl_threshold)
        path_lengths = _compute_path_lengths(points, tracks.index_by_row, len(tracks.lengths))
        link_points = points[:, batch.pairs.gt_rows[candidates]]
        link_indices = links.index_by_pair[candidates]
        link_lengths = _compute_path_lengths(link_points, link_indices, len(links.gt_tracks))
        covered_lengths = batch.sum_optimal_assignment(link_lengths)
        total_lengths = batch.sum_by_unit(tracks.unit_indices, path_lengths)
        return batch.build_table(fraction=divide_or_default(covered_lengths, total_lengths, 0))

    def compute_values(self, sums: Values) -> Values:
        unit_counts = sums[SAMPLE_COUNT] * sums[CLASS_COUNT]
        return {"IDEucl": divide_or_default(sums["fraction"], unit_counts)}


def _compute_path_lengths(points: FloatArray, paths: IntArray, path_count: int) -> FloatArray:
    """Return the length of each path through its points, which are in temporal order."""
    order = argsort_stable(paths)
    paths = paths[order]
    steps = np.hypot(*np.diff(points[:, order], axis=1))
    is_same_path = paths[1:] == paths[:-1]
    return sum_by_group(paths[1:][is_same_path], steps[is_same_path], path_count)

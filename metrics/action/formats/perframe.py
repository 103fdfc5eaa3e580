"""The format ``perframe``, of LSTR and TRN: matrices of targets and of scores."""

from collections.abc import Mapping, Sequence
from typing import Any
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import BoolArray
from ....utils.config import ConfigEntry
from ....utils.datasets import PredictionFiles, Sample
from ....utils.errors import InputError, format_unknown_name
from ....utils.io.files import InputFile
from ...core.ragged import compute_offsets, find_row_index
from ...core.segments import Segments
from ..structures import FrameScores, GroundTruth, Prediction
from .base import DatasetOptions, list_missing_indices
from .directories import DirectoryReader
from .frame_files import check_values, create_empty_scores, is_npy, read_matrix, read_scores


class PerframeReader(DirectoryReader):
    available_inputs = frozenset({"scores", "scored_starts"})
    default_metrics = ("framemap",)
    prediction_option_names = ("pred_background", "pred_transpose")
    max_batch_samples = 32

    def resolve_options(self, config: ConfigEntry) -> dict[str, Any]:
        gt_files = [sample.files[0] for sample in self._samples.values()]
        self.holds_gil = not is_npy(gt_files[0])
        if self.options.num_classes:
            self._width, self._width_source = self.options.num_classes + 1, "num_classes"
        else:
            self._width, self._width_source = self._read_first_width(gt_files)
        try:
            self._ignored_class = find_ignored_column(self.options, self.class_names, self._width)
        except ValueError as error:
            raise config.create_error(str(error)) from None
        return {"num_classes": self._width - 1, "ignore_class": self._ignored_class}

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        targets = [self._read_target(sample.files[0]) for sample in samples]
        return convert_targets(targets, self._ignored_class, samples)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        matrices = []
        for index, sample_files in enumerate(files.sample_files):
            shape = int(ground_truth.sequence_lengths[index]), self._width
            gt_file = ground_truth.samples[index].files[0]
            if not sample_files:
                matrices.append(create_empty_scores(*shape, gt_file))
                continue
            matrices.append(matrix := read_scores(sample_files[0], self._width, files.options))
            if matrix.shape != shape:
                hint = "; transpose it" if matrix.shape == shape[::-1] else ""
                message = f"has shape {matrix.shape}, but its target {gt_file} has {shape}{hint}"
                raise InputError(sample_files[0], "", message)
        scores = FrameScores.from_matrices(matrices)
        return Prediction(scores=scores, missing_indices=list_missing_indices(files))

    def _read_first_width(self, files: Sequence[InputFile]) -> tuple[int, str]:
        for file in files:
            if width := read_matrix(file).shape[1]:
                return width, str(file)
        raise InputError(self.path, "", "no target has any frame")

    def _read_target(self, file: InputFile) -> BoolArray:
        matrix = read_matrix(file, self._width)
        if (width := matrix.shape[1]) != self._width:
            message = f"has {width} columns, expected {self._width} from {self._width_source}"
            raise InputError(file, "", message)
        is_positive: BoolArray = matrix == 1
        check_values(file, matrix, is_positive | (matrix == 0), "is neither 0 nor 1")
        return is_positive


def find_ignored_column(
    options: DatasetOptions, class_names: Mapping[int, str], width: int
) -> int | None:
    if options.ignore_class is None:
        return None
    columns = {name: class_id for class_id, name in class_names.items() if class_id < width}
    columns |= {str(column): column for column in range(width)}
    if (name := str(options.ignore_class)) not in columns:
        raise ValueError(f"ignore_class: {format_unknown_name('column', name, columns)}")
    return columns[name]


def convert_targets(
    targets: Sequence[BoolArray], ignored_class: int | None, samples: Sequence[Sample] = ()
) -> GroundTruth:
    lengths = np.array([len(target) for target in targets])
    width = targets[0].shape[1]
    # With a row of False around each sequence, a column's changes alternate start and stop.
    padding = np.zeros((1, width), bool)
    padded = np.concatenate([padding, *[*(target, padding) for target in targets]])
    rows, columns = np.divmod(np.flatnonzero(padded[1:] != padded[:-1]), width)
    order = np.argsort(columns, kind="stable")
    starts, stops = rows[order].reshape(-1, 2).T
    offsets = compute_offsets(lengths + 1)
    sample_indices = find_row_index(starts, offsets)
    shifts = offsets[sample_indices]
    runs = Segments(sample_indices, columns[order][::2], starts - shifts, stops - 1 - shifts)
    runs = runs.sort_by_start()
    instances = runs[(runs.class_index > 0) | (runs.class_index == ignored_class)]
    return GroundTruth(instances, lengths, samples, target_runs=runs, ignored_class=ignored_class)

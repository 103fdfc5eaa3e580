"""The format ``framewise``, of MS-TCN: a class name for each frame."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any
lazy from concurrent.futures import Executor

import numpy as np

from ....utils.array_types import IntArray
from ....utils.config import ConfigEntry
from ....utils.datasets import PredictionFiles, Sample
from ....utils.errors import InputError
from ....utils.io.files import InputFile
from ....utils.results import ALL
from ...core.segments import Runs, concatenate_runs
from ..structures import GroundTruth, Prediction
from .base import list_missing_indices
from .directories import DirectoryReader
from .frame_files import LabelError, find_line_number, parse_runs
from .names import RESERVED_NAME, normalize_name

_MAX_NAME_LENGTH = 200
_MULTIPLE_TOKENS = re.compile(r"^[ \t]*\S+[ \t]+\S.*", re.MULTILINE)


class LabelEncoder:
    """Numbers classes from 1 in order of appearance, and background names from 0 downward."""

    def __init__(self, background_names: Sequence[str], class_names: Sequence[str] = ()) -> None:
        self.background_names = list(dict.fromkeys(map(normalize_name, background_names)))
        self.class_names = list(class_names)
        self._indices = {name: -index for index, name in enumerate(self.background_names)}
        self._indices |= {name: index for index, name in enumerate(class_names, 1)}

    def encode_label(self, token: str) -> int:
        if (name := normalize_name(token)) not in self._indices:
            if name == ALL:
                raise LabelError(f"the class {RESERVED_NAME}")
            if len(name) > _MAX_NAME_LENGTH or not name.isprintable():
                raise LabelError(f"{name[:40]!r} is not a valid class name")
            self.class_names.append(name)
            self._indices[name] = len(self.class_names)
        return self._indices[name]

    def build_ground_truth(self, runs: Sequence[Runs], samples: Sequence[Sample]) -> GroundTruth:
        labels = concatenate_runs(runs)
        return GroundTruth(
            labels.drop_background(),
            labels.compute_sequence_lengths(len(runs)),
            samples,
            labels,
            class_names=tuple(self.class_names),
            background_names=self.background_names,
        )


class FramewiseReader(DirectoryReader):
    available_inputs = frozenset({"segments", "labels"})
    default_metrics = ("frame", "segmental")
    prediction_option_names = ("pred_stride",)

    def resolve_options(self, config: ConfigEntry) -> dict[str, Any]:
        return {"background": self.options.background_names}

    def read_ground_truth(self, samples: Sequence[Sample]) -> GroundTruth:
        encoder = LabelEncoder(self.options.background_names)
        encode_label, files = cache(encoder.encode_label), [sample.files[0] for sample in samples]
        sample_runs = [parse_runs(_read_gt_text(file), encode_label, file) for file in files]
        return encoder.build_ground_truth(sample_runs, samples)

    def read_prediction(
        self, files: PredictionFiles, ground_truth: GroundTruth, executor: Executor
    ) -> Prediction:
        encoder = LabelEncoder(self.options.background_names, ground_truth.class_names or ())
        encode_label, sample_runs = cache(encoder.encode_label), []
        for index, sample_files in enumerate(files.sample_files):
            gt_length = int(ground_truth.sequence_lengths[index])
            if not sample_files:
                sample_runs.append((np.zeros(1, np.int64), np.array([gt_length])))
                continue
            file, gt_file = sample_files[0], ground_truth.samples[index].files[0]
            class_indices, lengths = parse_runs(_read_pred_text(file), encode_label, file)
            lengths = _apply_stride(lengths, files.options.pred_stride, gt_length)
            if (length := lengths.sum()) < gt_length:
                message = f"ends after {length} labels, but {gt_file} has {gt_length}"
                raise InputError(file, f"frame {length}", message)
            sample_runs.append((class_indices, lengths))
        return Prediction(
            labels=concatenate_runs(sample_runs),
            class_names=encoder.class_names,
            missing_indices=list_missing_indices(files),
        )


def _apply_stride(run_lengths: IntArray, stride: int, gt_length: int) -> IntArray:
    """Repeat each label ``stride`` times, but the last only up to the end of the sequence."""
    run_lengths = run_lengths * stride
    if 0 < (excess := run_lengths.sum() - gt_length) < stride:
        run_lengths[-1] -= excess
    return run_lengths


def _read_gt_text(file: InputFile) -> str:
    text = file.read_text()
    if (" " in text or "\t" in text) and (match := _MULTIPLE_TOKENS.search(text)):
        message = f"expected one name without spaces, found {match[0].strip()[:60]!r}"
        raise InputError(file, f"line {find_line_number(text, match.start())}", message)
    return text


def _read_pred_text(file: InputFile) -> str:
    """Blank the lines up to the last that starts with #, which preserves the line numbers."""
    text = file.read_text()
    text = text if "\n" in text else text.replace("\r", "\n")
    offset = text.rfind("\n#") + 1
    if not text.startswith("#", offset):
        return text
    return "\n" * find_line_number(text, offset) + text[offset:].partition("\n")[2]

"""The tracking metrics of one sequence, as functions on arrays.

``prediction`` and ``truth`` have one row per box, as in MOTChallenge's files: frame (from 1), id,
left, top, width, height, and optional further columns. ``options`` are those of a dataset, plus
``length``, the number of frames. Each function returns its metric's values by key, as fractions.
"""

import math
from copy import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ....utils.config import ConfigEntry
from ....utils.datasets import RequiredInputs, Sample
from ....utils.results import Value, ValueSpec
from ....utils.scores import reduce_curves
from ..batch import build_batch
from ..metrics import METRICS
from .arrays import create_array_reader


def hota(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """HOTA and its parts, averaged over the alphas (Luiten et al., IJCV 2021).

    >>> truth = [[frame, 1, 0, 0, 10, 10] for frame in (1, 2, 3, 4)]
    >>> split = [[frame, 7 if frame < 3 else 8, 0, 0, 10, 10] for frame in (1, 2, 3, 4)]
    >>> scores = hota(split, truth)
    >>> scores["DetA"], scores["AssA"]
    (1.0, 0.5)
    """
    return _score_sequence("hota", prediction, truth, **options)


def clear_mot(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """MOTA, MOTP, IDSW and the rest of CLEAR MOT (Bernardin and Stiefelhagen, 2008)."""
    return _score_sequence("clear", prediction, truth, **options)


def identity(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """IDF1, IDR and IDP (Ristani et al., ECCV Workshops 2016)."""
    return _score_sequence("identity", prediction, truth, **options)


def vace(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """ATA and SFDA (Manohar et al., ACCV 2006)."""
    return _score_sequence("vace", prediction, truth, **options)


def ospa(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """The mean distance between each frame's sets of boxes (Nguyen et al., TPAMI 2023)."""
    return _score_sequence("ospa", prediction, truth, **options)


def ospa2(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """The distance between the two sets of tracks (Nguyen et al., TPAMI 2023)."""
    return _score_sequence("ospa2", prediction, truth, **options)


def id_euclidean(prediction: ArrayLike, truth: ArrayLike, **options: Any) -> dict[str, Value]:
    """The fraction of the targets' paths covered under one id (Sundararaman et al., CVPR 2021)."""
    return _score_sequence("ideucl", prediction, truth, **options)


def _score_sequence(
    name: str, prediction: ArrayLike, truth: ArrayLike, length: int | None = None, **options: Any
) -> dict[str, Value]:
    config = ConfigEntry.from_object(Path(name), "", options)
    required_inputs = RequiredInputs([name], dict.fromkeys(METRICS[name].required_inputs, name))
    reader = create_array_reader(config, required_inputs)
    ground_truth = truth if length is None else {"rows": truth, "length": length}
    arrays, samples = reader.convert_sample(prediction, ground_truth), [Sample("sequence")]
    batch = build_batch(*reader.build_inputs([arrays]))
    reader.check_samples(samples, [reader.describe_sample(arrays)])
    dataset = replace(reader.dataset, samples=samples)
    values: dict[str, Value] = {}
    for metric_type in (METRICS[name], METRICS["count"]):
        keys = dataset.options.keys() & metric_type.__struct_fields__
        metric = metric_type(**{key: dataset.options[key] for key in keys})
        scores = metric.compute_scores(metric.compute_statistics(batch), dataset, np.ones((1, 1)))
        specs = [spec for spec in metric.declare_outputs(dataset) if isinstance(spec, ValueSpec)]
        arrays = dict(reduce_curves(scores.overall, specs))
        for spec in specs:
            value = arrays[spec.key].item()
            is_integer = spec.scale == "count" and value.is_integer()
            values[spec.key] = None if math.isnan(value) else int(value) if is_integer else value
    return values

"""``DetectionEval``, the library's entry point."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import pairwise, product
from typing import Any

import numpy as np
lazy from numpy.typing import ArrayLike, DTypeLike
lazy from tqdm import tqdm

from ....utils.array_types import FloatArray
from ....utils.errors import format_unknown_name
from ..metrics.box_list import BoxList, combine_box_lists
from ..metrics.criteria import Criterion
from ..metrics.outcomes import OutcomeMatcher, SampleBoxes, Thresholds
from ..metrics.statistics import STATISTIC_NAMES, check_duplicates, compute_statistics
from .filters import Filter, Processor, apply_filter, check_callable, get_filter_name
from .samples import CriterionTables, complete_tables, concatenate_boxes, concatenate_samples

type Callback = Callable[[int, Any, Any, BoxList, BoxList], object]


class DetectionEval:
    """Scores detections under each filter.

    A sample's ground truth is ``(labels, boxes)`` and its prediction ``(labels, scores, boxes)``,
    or anything that ``gt_processor`` and ``pred_processor`` convert to these. A box is
    ``(x, y, w, h)``, ``(x, y, w, h, angle)`` or ``(x, y, z, dx, dy, dz, angle)``, with x and y its
    center and z its bottom. A pair matches if its ``criterion`` is above ``thresholds[label]``, or
    below it for a distance. A box whose best pair does not pass ``epsilon`` is background.

    >>> gts = [(["car", "car"], [[0, 0, 4, 2], [9, 0, 4, 2]])]
    >>> preds = [(["car"], [0.9], [[0.2, 0, 4, 2]])]
    >>> DetectionEval({"car": 0.7}, metrics=["tp", "fn"])(gts, preds)
    {'tp': 1, 'fn': 1}
    """

    def __init__(
        self,
        thresholds: Thresholds,
        criterion: str = "iou",
        epsilon: float = 0.1,
        filters: Iterable[Filter | None] | Filter | None = None,
        n_positions: int = 100,
        metrics: Iterable[str] | None = None,
        gt_processor: Processor = None,
        pred_processor: Processor = None,
        verbose: bool = False,
        *,
        duplicates: str = "fp",
        label_dtype: DTypeLike | None = None,
    ) -> None:
        self.thresholds, self.criterion, self.epsilon = thresholds, criterion, epsilon
        self.filters = (list(filters) if isinstance(filters, Iterable) else [filters]) or [None]
        self.metrics = [metrics] if isinstance(metrics, str) else list(metrics or ["ap"])
        self.gt_processor, self.pred_processor = gt_processor, pred_processor
        self.n_positions, self.duplicates = n_positions, duplicates
        self.verbose, self.label_dtype = bool(verbose), label_dtype
        self._check_options()

    def __call__(self, gts: Sequence[Any], preds: Sequence[Any]) -> dict[str, Any]:
        results = self.template()
        with _open_progress_bar(self.verbose, len(self.filters) * len(gts)) as bar:
            samples = concatenate_samples(gts, preds, self.gt_processor, self.pred_processor)
            criterion = Criterion(self.criterion)
            criterion.check_columns(samples.gt.boxes)
            matcher = OutcomeMatcher(samples, criterion, self.thresholds, self.epsilon)
            for box_filter in self.filters:
                masks = apply_filter(box_filter, gts, preds, samples)
                lists = matcher.assign_outcomes(masks, self.label_dtype)
                statistics = compute_statistics(*lists, self.n_positions, self.duplicates)
                for metric in self.metrics:
                    results[_format_key(metric, box_filter)] = statistics[metric]
                if bar is not None:
                    bar.update(len(gts))
        return results

    def keys(self) -> list[str]:
        """Return the keys of the result, ordered by metric and then by filter."""
        return [_format_key(*pair) for pair in product(self.metrics, self.filters)]

    def template(self) -> dict[str, Any]:
        return dict.fromkeys(self.keys())

    @classmethod
    def evaluate(
        cls, gts: Sequence[Any], preds: Sequence[Any], *args: Any, **options: Any
    ) -> dict[str, Any]:
        """Return each metric under each filter. The other arguments are the constructor's."""
        return cls(*args, **options)(gts, preds)

    @classmethod
    def evaluate_one_sample(
        cls,
        gt: Any,
        pred: Any,
        thresholds: Thresholds,
        criterion: str = "iou",
        epsilon: float = 0.1,
        filta: Filter | None = None,
        ctable: ArrayLike | None = None,
        gt_processor: Processor = None,
        pred_processor: Processor = None,
        *,
        label_dtype: DTypeLike | None = None,
    ) -> tuple[BoxList, BoxList]:
        """Return the outcomes of the ground-truth boxes and the detections, as two paired lists.

        ``ctable``, of shape (gt_count, pred_count), replaces the criterion's values.
        """
        ctables = None if ctable is None else {0: ctable}
        options = thresholds, criterion, epsilon, filta, ctables, gt_processor, pred_processor
        return cls.evaluate_all_samples([gt], [pred], *options, label_dtype=label_dtype)

    @staticmethod
    def evaluate_all_samples(
        gts: Sequence[Any],
        preds: Sequence[Any],
        thresholds: Thresholds,
        criterion: str = "iou",
        epsilon: float = 0.1,
        filta: Filter | None = None,
        ctables: CriterionTables | None = None,
        gt_processor: Processor = None,
        pred_processor: Processor = None,
        pbar: Any = None,
        callback: Callback | None = None,
        *,
        label_dtype: DTypeLike | None = None,
    ) -> tuple[BoxList, BoxList]:
        """As ``evaluate_one_sample``, concatenated over the samples.

        ``ctables`` maps a sample's index to its table, and is both read and filled.
        ``callback(index, gt, pred, gt_list, pred_list)`` may modify each sample's lists.
        ``pbar`` is updated after each sample; ``True`` creates a progress bar.
        """
        check_callable("a filter", filta)
        check_callable("callback", callback)
        samples = concatenate_samples(gts, preds, gt_processor, pred_processor)
        pair_criterion = Criterion(criterion)
        if ctables is None:
            pair_criterion.check_columns(samples.gt.boxes)
        lookup = None if ctables is None else complete_tables(ctables, samples, pair_criterion)
        matcher = OutcomeMatcher(samples, pair_criterion, thresholds, epsilon, lookup)
        masks = apply_filter(filta, gts, preds, samples)
        gt_list, pred_list = matcher.assign_outcomes(masks, label_dtype)
        parts, sample_lists = [], _split_by_sample(gt_list, pred_list, samples)
        with _open_progress_bar(pbar, len(gts)) as bar:
            for index, (gt, pred) in enumerate(zip(gts, preds, strict=True)):
                if callback is not None:
                    parts.append(next(sample_lists))
                    callback(index, gt, pred, *parts[-1])
                if bar is not None:
                    bar.update()
        if parts:
            gt_list, pred_list = map(combine_box_lists, zip(*parts, strict=True))
            gt_list.pair_with(pred_list)
        return gt_list, pred_list

    compute_statistics = staticmethod(compute_statistics)

    @staticmethod
    def compute_ctable(gt_boxes: ArrayLike, pred_boxes: ArrayLike, criterion: str) -> FloatArray:
        """Return the criterion's values, of shape (gt_count, pred_count)."""
        gt_array = concatenate_boxes([np.asarray(gt_boxes)])
        pred_array = concatenate_boxes([np.asarray(pred_boxes)])
        gt = np.zeros(len(gt_array)), gt_array
        pred = np.zeros(len(pred_array)), np.zeros(len(pred_array)), pred_array
        samples = concatenate_samples([gt], [pred], None, None)
        tables: dict[int, FloatArray] = {}
        complete_tables(tables, samples, Criterion(criterion))
        return tables[0]

    def _check_options(self) -> None:
        Criterion(self.criterion)
        check_duplicates(self.duplicates)
        check_callable("gt_processor", self.gt_processor)
        check_callable("pred_processor", self.pred_processor)
        for metric in self.metrics:
            if metric not in STATISTIC_NAMES:
                raise ValueError(format_unknown_name("metric", str(metric), STATISTIC_NAMES))
        for box_filter in self.filters:
            check_callable("a filter", box_filter)
        names = [None if item is None else get_filter_name(item) for item in self.filters]
        if repeated_names := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two filters have the name {repeated_names[0]!r}")


def _format_key(metric: str, box_filter: Filter | None) -> str:
    return metric if box_filter is None else f"{metric}_{get_filter_name(box_filter)}"


def _split_by_sample(
    gt_list: BoxList, pred_list: BoxList, samples: SampleBoxes
) -> Iterator[tuple[BoxList, BoxList]]:
    """Yield each sample's paired lists, with ``matched_idx`` relative to the sample."""
    offsets = samples.gt_offsets.tolist(), samples.pred_offsets.tolist()
    for gt_range, pred_range in zip(*map(pairwise, offsets), strict=True):
        gt_part, pred_part = gt_list[slice(*gt_range)], pred_list[slice(*pred_range)]
        gt_part.matched_idx[gt_part.matched_idx >= 0] -= pred_range[0]
        pred_part.matched_idx[pred_part.matched_idx >= 0] -= gt_range[0]
        gt_part.pair_with(pred_part)
        yield gt_part, pred_part


def _open_progress_bar(pbar: Any, total: int) -> AbstractContextManager[Any]:
    """Create and close a bar if ``pbar`` is True. The caller's own bar is left open."""
    caller_bar = None if pbar is False else pbar
    return tqdm(total=total, unit="sample") if pbar is True else nullcontext(caller_bar)

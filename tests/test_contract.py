"""What every reader and metric promises the engine, checked on all cases that have scores.

Each case runs with every metric that its files allow, plugins included.
"""

import hashlib
import json
import pickle
from contextlib import suppress
from copy import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support import CASES, case_names, nan_for_none, read_case, unpack_case

import visionscore
from visionscore import eval as eval_script
from visionscore.metrics import TASKS
from visionscore.utils.engine.aggregation import Aggregator
from visionscore.utils.engine.batches import BatchLoader, GroundTruthError
from visionscore.utils.engine.computation import concatenate_batches, select_method_samples
from visionscore.utils.engine.executors import Workers
from visionscore.utils.engine.planning import create_plan, create_requests
from visionscore.utils.engine.records import summarize_method

SCORING_CASES = [name for name in case_names() if "refusal" not in read_case(name)]


def compute_shape_hash(prediction, ground_truth):
    """A value that differs from sample to sample, for any task's arrays."""
    return hashlib.sha256(repr((prediction, ground_truth)).encode()).digest()[0] / 255


class SampleCounter(visionscore.AdditiveMetric, frozen=True):
    """A class plugin, which gets a copy of each batch."""

    def declare_outputs(self, dataset):
        return [visionscore.ValueSpec("samples", scale="count")]

    def compute_terms(self, batch):
        return {"count": np.ones(batch.sample_count)}

    def compute_values(self, sums):
        return {"samples": sums["count"]}


class ScoredCase:
    """A case's first dataset and last method."""

    def __init__(self, name):
        args = eval_script.create_parser().parse_args(unpack_case(name))
        datasets, methods, missing = eval_script.read_configs(args, print)
        settings = replace(
            eval_script.apply_reader_flags(args), metric_names=args.metric_names, missing=missing
        )
        (request, *_), _ = create_requests(datasets, methods, TASKS, settings, print)
        visionscore.register_metric(
            request.format.task_name, "hash", compute_shape_hash, better="lower"
        )
        visionscore.register_metric(request.format.task_name, "samples", SampleCounter)
        default_plan = create_plan(request)
        self.method = list(default_plan.predictions)[-1]
        default_names = default_plan.metric_set.selected_names
        all_names = request.format.list_metrics()
        for names in (all_names, ["hash", *default_names], ["hash"], default_names):
            with suppress(visionscore.InputError, GroundTruthError):  # The files lack an input.
                self.plan = create_plan(replace(request, metric_names=names))
                if self.method in self.plan.predictions:
                    batches = self.plan.reader.split_batches()
                    self.statistics = self.compute_statistics(self.plan, batches)
                    break

    def compute_statistics(self, plan, batches):
        files = plan.predictions[self.method]
        parts = {batch: BatchLoader(plan).compute_statistics(files, batch) for batch in batches}
        return concatenate_batches(parts)

    def create_aggregator(self, statistics=None, samples=None):
        statistics, samples = statistics or self.statistics, samples or self.plan.samples
        files = self.plan.predictions[self.method]
        return Aggregator(self.plan.metric_set, statistics, samples, files)

    def list_scored_indices(self):
        names = {sample.name for sample in self.create_aggregator().dataset.samples}
        return np.flatnonzero([sample.name in names for sample in self.plan.samples])


def summarize_scores(aggregator):
    return summarize_method(aggregator, Workers(1))


def get_all_values(aggregator):
    return {
        (record.dataset, record.class_name, record.sequence, key): nan_for_none(value)
        for record in summarize_scores(aggregator).records
        for key, value in record.values.items()
    }


def get_headline_values(aggregator):
    values = get_all_values(aggregator)
    keys = [spec.key for spec in aggregator.metric_set.list_headlines(aggregator.metrics)]
    headlines = {key: values.get(("", "all", "all", key), np.nan) for key in keys}
    return {key: value for key, value in headlines.items() if not np.isnan(value)}


def check_any_batching_gives_the_same_scores(case):
    sample_count = len(case.plan.samples)
    bounds = sorted({0, 1, sample_count // 2, sample_count})
    plan = pickle.loads(pickle.dumps(case.plan))

    statistics = case.compute_statistics(plan, [range(*pair) for pair in pairwise(bounds)])

    expected, actual = case.create_aggregator(), case.create_aggregator(statistics)
    assert get_all_values(actual) == pytest.approx(get_all_values(expected), rel=1e-12, nan_ok=True)
    assert summarize_scores(actual).findings == summarize_scores(expected).findings


def check_statistics_are_plain_tables_with_sample_indices(case):
    for fold in case.statistics.values():
        for table in [*tables.values() for tables in fold.values()]:
            assert {len(column) for column in table.values()} == {len(table["sample_index"])}
            assert not any(column.dtype.hasobject for column in table.values())
            assert set(table["sample_index"].tolist()) <= set(range(len(case.plan.samples)))


def check_values_lie_in_their_declared_range(case):
    specs = {spec.key: spec for spec in case.plan.metric_set.merge_outputs().values}
    values = get_all_values(case.create_aggregator())

    assert any(key == "hash" for *_, key in values) == ("hash" in specs)
    for (*_, sequence, key), value in values.items():
        low, high = specs[key].value_range
        # The E-measure divides a sum over N pixels by N - 1, so it can exceed 1 by 1 / N.
        if sequence != "folds:std" and key not in ("maxem", "avgem", "adpem"):
            assert not value < (-np.inf if low is None else low - 1e-6), key
            assert not value > (np.inf if high is None else high + 1e-6), key


def check_weight_0_is_an_absent_sample(case):
    indices = case.list_scored_indices()
    weights = np.ones((2, len(indices)))
    weights[1, 0] = len(indices) == 1

    with np.errstate(all="ignore"):
        weighted = case.create_aggregator().compute_headline_values(weights)

    for draw, is_kept in enumerate(weights > 0):
        statistics = select_method_samples(
            case.statistics, indices[is_kept], len(case.plan.samples)
        )
        samples = [case.plan.samples[index] for index in indices[is_kept]]
        expected = get_headline_values(case.create_aggregator(statistics, samples))
        assert {key: weighted[key][draw] for key in expected} == pytest.approx(expected, abs=1e-9)


def check_weight_2_is_a_repeated_sample(case):
    indices, samples = case.list_scored_indices(), case.plan.samples
    weights = 1.0 + (indices == indices[0])[None]

    with np.errstate(all="ignore"):
        weighted = case.create_aggregator().compute_headline_values(weights)

    repeat = select_method_samples(case.statistics, indices[:1], len(samples))
    batches = range(len(samples)), range(len(samples), len(samples) + 1)
    statistics = concatenate_batches({batches[0]: case.statistics, batches[1]: repeat})
    copy = samples[indices[0]]._replace(name=f"{samples[indices[0]].name} again")
    # A repeat ties with its original, and scores that rank by confidence depend on their order.
    for key, value in get_headline_values(
        case.create_aggregator(statistics, [*samples, copy])
    ).items():
        assert weighted[key][0] == pytest.approx(value, abs=0.05 if "AP" in key else 1e-9), key


def check_selected_statistics_equal_those_of_a_subset(case):
    sample_count = len(case.plan.samples)
    subset = range(case.list_scored_indices()[-1], sample_count)
    if any(
        "is_unannotated" in t and t["is_unannotated"].any() for t in list_tables(case.statistics)
    ):
        subset = range(sample_count)  # Such rows belong to the whole prediction.
    indices, samples = np.array(subset), case.plan.samples[subset.start :]

    selected = select_method_samples(case.statistics, indices, sample_count)
    computed = BatchLoader(case.plan).compute_statistics(case.plan.predictions[case.method], subset)

    expected = get_headline_values(case.create_aggregator(computed, samples))
    actual = get_headline_values(case.create_aggregator(selected, samples))
    assert actual == pytest.approx({key: expected[key] for key in actual}, abs=1e-12)


def list_tables(statistics):
    return [*tables.values() for fold in statistics.values() for tables in fold.values()]


@pytest.mark.parametrize("name", SCORING_CASES)
def test_reader_and_metrics_keep_the_contract(name, subtests):
    case = ScoredCase(name)

    for check in (
        check_any_batching_gives_the_same_scores,
        check_statistics_are_plain_tables_with_sample_indices,
        check_values_lie_in_their_declared_range,
        check_weight_0_is_an_absent_sample,
        check_weight_2_is_a_repeated_sample,
        check_selected_statistics_equal_those_of_a_subset,
    ):
        with subtests.test(check.__name__):
            check(case)


@pytest.mark.parametrize("task_name", TASKS)
def test_cases_cover_every_format_and_so_every_metric(task_name):
    task, formats = TASKS[task_name], set()
    for name in SCORING_CASES:
        configs = json.loads(Path(CASES, name, "datasets.json").read_bytes()).values()
        if (config := next(iter(configs), None)) and config.get("task", "sod") == task_name:
            is_video = "video" in read_case(name).get("args", [])
            formats.add(config.get("format", "video" if is_video else task.DEFAULT_FORMAT))

    assert formats == set(task.FORMATS)
    inputs = [task.FORMATS[name].available_inputs for name in formats]
    for metric_type in task.METRICS.values():
        assert any(metric_type.required_inputs <= available for available in inputs)

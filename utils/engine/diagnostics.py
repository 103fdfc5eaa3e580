"""Explains a score near zero, or a rejected file, by trying the task's hypotheses on few samples.

Nothing is tried on a healthy run, and no hypothesis is ever applied.
"""

from collections.abc import Mapping, Sequence

from ..errors import InputError
from ..interfaces import Hypothesis
from ..plugins import PluginError
from .aggregation import Aggregator
from .batches import BatchLoader, GroundTruthError
from .computation import concatenate_batches
from .planning import Plan, apply_options, split_by_fold

_LOW_SANITY_SCORE = 0.2
# A weak method does not gain this much from being read with other options.
_MIN_GAIN, _MIN_FACTOR = 0.15, 3
_MIN_SAMPLES, _MAX_SAMPLES_PER_BATCH, _MAX_BATCHES = 16, 100, 3


def explain_low_score(plan: Plan, method: str, sanity_score: float | None) -> list[str]:
    """Return a notice if the sanity score is near zero and a hypothesis explains that."""
    if sanity_score is None or sanity_score >= _LOW_SANITY_SCORE:
        return []
    explanation = _try_hypotheses(plan, method, _select_batches(plan, method))
    return [f"the scores are very low; {explanation}"] if explanation else []


def explain_error(plan: Plan, method: str, batch: range, error: InputError) -> InputError:
    """Add to ``error`` the hypothesis under which the same files are valid and score well."""
    source, location, message = error.args
    explanation = "" if isinstance(error, PluginError) else _try_hypotheses(plan, method, [batch])
    return InputError(source, location, f"{message}; {explanation}") if explanation else error


def _try_hypotheses(plan: Plan, method: str, batches: Sequence[range]) -> str:
    option_names = set(plan.reader.get_prediction_option_names())
    hypotheses = plan.request.format.task.DIAGNOSTICS.list_hypotheses(plan.reader)
    hypotheses = [each for each in hypotheses if each.options.keys() <= option_names]
    if not hypotheses or not batches:
        return ""
    loader = BatchLoader(plan)
    try:
        decoded = {batch: loader.decode_files(plan.predictions[method], batch) for batch in batches}
    except InputError, GroundTruthError:  # No option affects this error.
        return ""

    def compute_sanity_score(overrides: Mapping[str, object]) -> float:
        try:
            options = plan.parse_prediction_options(method, overrides)
            files = apply_options(plan.predictions[method], options)
            parts = {
                batch: loader.compute_statistics(apply_options(decoded[batch], options), batch)
                for batch in batches
            }
            aggregator = Aggregator(
                plan.metric_set, concatenate_batches(parts), plan.samples, files
            )
            return aggregator.compute_findings(aggregator.compute_scores()).sanity_score or 0.0
        except InputError, GroundTruthError:
            return 0.0

    current_score = compute_sanity_score({})
    scores = [compute_sanity_score(hypothesis.options) for hypothesis in hypotheses]
    if max(scores) < max(current_score + _MIN_GAIN, current_score * _MIN_FACTOR):
        return ""
    return _format_explanation(hypotheses[scores.index(max(scores))], current_score, max(scores))


def _select_batches(plan: Plan, method: str) -> list[range]:
    selected: list[range] = []
    for batch in reversed(plan.reader.split_batches()):  # The largest come first.
        batch = batch[:_MAX_SAMPLES_PER_BATCH]
        folds = split_by_fold(plan.predictions[method], batch)
        if any(fold.sample_files[index] for _, fold, indices in folds for index in indices):
            selected.append(batch)
        if len(selected) == _MAX_BATCHES or sum(map(len, selected)) >= _MIN_SAMPLES:
            break
    return selected


def _format_explanation(hypothesis: Hypothesis, current_score: float, new_score: float) -> str:
    options = {key: str(value).lower() for key, value in hypothesis.options.items()}
    entry = ", ".join(f"{key}: {value}" for key, value in options.items())
    flags = " ".join(f"{key}={value}" for key, value in options.items())
    return (
        f"{hypothesis.description}: `{entry}` in the method's entry (with --gt: `--set {flags}`) "
        f"raises the sanity score from {current_score:.2f} to {new_score:.2f}"
    )

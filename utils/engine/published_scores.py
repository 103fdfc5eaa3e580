"""Reads a ``known_scores`` file: published results, as ``{approach: {key: value or curve}}``.

Tables and plots mark them as quoted.
"""

import math

from ..config import ConfigEntry, read_config
from ..errors import InputError, find_closest_name
from ..results import CurvePoints, OutputSpecs, PublishedScores, ValueSpec

KNOWN_SCORES = "known_scores"


def read_published_scores(
    config: ConfigEntry, outputs: OutputSpecs
) -> tuple[dict[str, PublishedScores], list[str]]:
    """Return the scores and any notices. They are only displayed, so an error is a notice."""
    raw_path = config.fields.get(KNOWN_SCORES)
    if raw_path is None:
        return {}, []
    try:
        path, content = read_config(config.resolve_path(str(raw_path), KNOWN_SCORES))
        scores = {
            name: _parse_scores(ConfigEntry(path, name, content[name]), outputs) for name in content
        }
    except InputError as error:
        return {}, [f"no quoted scores are shown: {error}"]
    declared_keys = {spec.key for spec in outputs.list_specs()}
    other_keys = {*(*each.values, *each.curves) for each in scores.values()} - declared_keys
    return scores, [
        f"{path}: {key!r} is not shown; the key is {closest_key!r}"
        for key in sorted(other_keys)
        if (closest_key := find_closest_name(key, declared_keys, cutoff=0.99))
    ]


def _parse_scores(entry: ConfigEntry, outputs: OutputSpecs) -> PublishedScores:
    specs, scores = {spec.key: spec for spec in outputs.values}, PublishedScores()
    for key, value in entry.fields.items():
        if isinstance(value, dict):
            scores.curves[key] = _parse_curve(entry.get_child(key))
        elif value is not None:
            scores.values[key] = _parse_value(entry.get_child(key), specs.get(key, ValueSpec(key)))
    return scores


def _parse_curve(entry: ConfigEntry) -> CurvePoints:
    curve = entry.parse_options(CurvePoints)
    if len(curve.x) != len(curve.y):
        raise entry.create_error(f"has {len(curve.x)} x but {len(curve.y)} y")
    return curve


def _parse_value(entry: ConfigEntry, spec: ValueSpec) -> float:
    try:
        value = float(entry.content)
    except TypeError, ValueError:
        value = math.nan
    if not math.isfinite(value):
        message = f"expected a number, or a curve with x and y; found {entry.content!r:.60}"
        raise entry.create_error(message)
    if spec.scale == "percent" and value > 1:
        raise entry.create_error(f"write {value:g}% as the fraction {value / 100:g}")
    return value

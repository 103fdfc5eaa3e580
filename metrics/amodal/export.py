"""The result file of amodal_panoptic_eval, which holds ``APQ_ref`` and ``APC``."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ...utils.results import ALL, Record

# Our key, and the file's key prefixes for the means and for single classes.
_KEY_PREFIXES = (("APQ_ref", "apq", "apq"), ("APC", "apc", "cov"))
# Our key suffix by the file's.
_SUFFIXES: Mapping[str, Mapping[str, str]] = frozendict(
    all={"": "", "_stuff": "_stuff", "_things": "_things", "_vis": "_visible", "_occ": "_occluded"},
    stuff={"_sc": ""},
    things={"_tc": "", "_vtc": "_visible", "_otc": "_occluded"},
)


def build_reference_results(
    records: Sequence[Record], labels: Mapping[str, Iterable[str]]
) -> dict[str, Any]:
    """Return the file's content, with 0 for null. ``labels`` names the stuff and the things."""
    values_by_class = {record.class_name: record.values for record in records}

    def rename_keys(class_name: str, key: str, prefix: str, kind: str) -> dict[str, float]:
        values, suffixes = values_by_class[class_name], _SUFFIXES[kind]
        return {prefix + suffix: values[key + suffixes[suffix]] or 0.0 for suffix in suffixes}

    content: dict[str, Any] = {}
    for key, mean_prefix, class_prefix in _KEY_PREFIXES:
        content[f"{mean_prefix}_results"] = rename_keys(ALL, key, mean_prefix, ALL)
        for kind, class_names in labels.items():
            classes = {name: rename_keys(name, key, class_prefix, kind) for name in class_names}
            content[f"{mean_prefix}_{kind}_classes"] = classes
    return content

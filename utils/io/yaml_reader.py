"""Parses YAML without converting keys, numbers and dates."""

import re
from pathlib import Path
from typing import Any

import yaml

from ..errors import InputError

_TAG_PREFIX = "tag:yaml.org,2002:"
_MAX_NODE_COUNT = 1_000_000


class _TextLoader(yaml.SafeLoader):
    """Loads keys, numbers and dates as strings, which the schema converts later.

    YAML's own rules would turn the sequence name 0010 into 8, and the method name 1.10 into 1.1.
    """

    def construct_document(self, node: yaml.Node) -> Any:
        if _count_expanded_nodes(node, {}) > _MAX_NODE_COUNT:
            problem = f"its aliases expand to over {_MAX_NODE_COUNT} values, or form a cycle"
            raise yaml.MarkedYAMLError(problem=problem)
        return super().construct_document(node)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _TAG_PREFIX + "merge":
                key.tag = _TAG_PREFIX + "str"
        super().flatten_mapping(node)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen_keys: set[str] = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen_keys:
                    problem = f"key {key.value!r} appears twice in one mapping"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen_keys.add(key.value)
        return node


for _tag in ("int", "float", "timestamp", "value"):
    _TextLoader.add_constructor(_TAG_PREFIX + _tag, lambda _, node: node.value)


def _count_expanded_nodes(node: yaml.Node, node_counts: dict[yaml.Node, int]) -> int:
    if isinstance(node, yaml.CollectionNode) and node not in node_counts:
        node_counts[node] = _MAX_NODE_COUNT  # A cyclic alias reads this value.
        is_mapping = isinstance(node, yaml.MappingNode)
        children = [*pair for pair in node.value] if is_mapping else node.value
        node_counts[node] = 1 + sum(_count_expanded_nodes(child, node_counts) for child in children)
    return node_counts.get(node, 1)


def parse_yaml(text: str, path: Path) -> object:
    try:
        return yaml.load(text, _TextLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        location = f"line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        message = f"not valid YAML: {error.problem}"
        if mark and (match := re.search("[\t\xa0]", text[: mark.index + 1])):
            line_number = text.count("\n", 0, match.start()) + 1
            character_name = "tab" if match[0] == "\t" else "no-break space"
            message += f"; replace the {character_name} in line {line_number} with ASCII spaces"
        raise InputError(path, location, message) from None
    except RecursionError:
        raise InputError(path, "", "is nested too deeply") from None
    except yaml.YAMLError as error:
        raise InputError(path, "", f"not valid YAML: {str(error).splitlines()[0]}") from None

"""Decodes JSON data files and JSON or YAML configs, and validates them against msgspec types."""

import codecs
import json
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ..errors import InputError, format_unknown_name
from .files import decode_text, read_text
lazy from .yaml_reader import parse_yaml


def decode_json(content: bytes, schema: Any, source: object) -> Any:
    """Decode ``content`` as ``schema``, any msgspec type. ``source`` names the file in errors."""
    content = content.removeprefix(codecs.BOM_UTF8)
    try:
        return msgspec.json.decode(content, type=schema)
    except msgspec.ValidationError as error:
        raise InputError(source, *_split_validation_error(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _create_syntax_error(content, str(error), schema, source) from None
    except RecursionError:
        raise InputError(source, "", "is nested too deeply") from None


def read_mapping(path: Path) -> dict[str, Any]:
    """Read a mapping from a ``.json`` file as JSON, or from any other file as YAML."""
    parse_config = _parse_json_config if path.suffix.lower() == ".json" else parse_yaml
    content = parse_config(read_text(path), path)
    return check_mapping({} if content is None else content, path, "")


def check_mapping(value: object, source: object, location: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        actual = "a list" if isinstance(value, list) else repr(value)
        message = f"expected a mapping of keys to values, found {actual:.60}"
        raise InputError(source, location, message)
    return value


def convert_mapping[Schema: msgspec.Struct](
    content: Mapping[str, Any], schema: type[Schema], source: object, location: str = ""
) -> Schema:
    """Validate a mapping against ``schema``, and convert strings where it expects numbers."""
    known_keys = [field.encode_name for field in msgspec.structs.fields(schema)]
    for key in content:
        if key not in known_keys:
            raise InputError(source, location, format_unknown_name("key", key, known_keys))
    try:
        return msgspec.convert(content, schema, strict=False)
    except msgspec.ValidationError as error:
        key_path, message = _split_validation_error(error)
        if key_path in content:
            message += f" ({content[key_path]!r:.60})"
        raise InputError(source, ".".join(filter(None, (location, key_path))), message) from None


def _split_validation_error(error: msgspec.DecodeError) -> tuple[str, str]:
    """Return the location, such as ``[3].bbox``, and the message of a msgspec error."""
    message, _, location = str(error).partition(" - at `$")
    message = re.sub("^Object missing required field", "needs the key", message)
    return location.strip("`."), message[0].lower() + message[1:]


def _create_syntax_error(
    content: bytes, decoder_message: str, schema: Any, source: object
) -> InputError:
    if not decode_text(content, source).strip():
        return InputError(source, "", "the file is empty")
    match = re.search(r"(?:JSON is malformed: )?(.*) \(byte (\d+)\)", decoder_message)
    message, offset = (match[1], int(match[2])) if match else ("it is truncated", len(content))
    if token := re.match(rb"NaN|-?Infinity", content[offset : offset + 9]):
        message = f"{token[0].decode()} is not a finite number"
        # msgspec reports the record and key for an out-of-range number, but not for this token.
        patched_content = content[:offset] + b"1e999" + content[offset + len(token[0]) :]
        try:
            msgspec.json.decode(patched_content, type=schema)
        except msgspec.DecodeError as error:
            if str(error).startswith("Number out of range"):
                return InputError(source, _split_validation_error(error)[0], message)
    line, column = content.count(b"\n", 0, offset) + 1, offset - content.rfind(b"\n", 0, offset)
    return InputError(source, f"line {line}, column {column}", f"not valid JSON: {message}")


def _parse_json_config(text: str, path: Path) -> object:
    def build_mapping(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        mapping = dict(pairs)
        if len(mapping) < len(pairs):
            ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
            raise InputError(path, f"key {key!r}", "appears twice in one mapping")
        return mapping

    try:
        return json.loads(text, object_pairs_hook=build_mapping)
    except json.JSONDecodeError as error:
        location = f"line {error.lineno}, column {error.colno}"
        message = f"not valid JSON: {error.msg.removesuffix(' at')}{_format_json_hint(error)}"
        raise InputError(path, location, message) from None
    except RecursionError:
        raise InputError(path, "", "is nested too deeply") from None


def _format_json_hint(error: json.JSONDecodeError) -> str:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :]
    if not before and not after:
        return "; the file is empty"
    if after.startswith("```"):
        return "; remove the ``` lines"
    if "escape" in error.msg:
        return "; write paths with / or with \\\\"
    if before.endswith(",") and after.startswith(("}", "]")):
        return "; remove the comma after the last entry"
    if after.startswith(("//", "/*", "#")):
        return "; JSON has no comments, but a .yaml file may"
    return ""

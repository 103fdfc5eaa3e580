"""Any file content gives scores or an InputError."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from visionscore import evaluate
from visionscore.metrics.action.formats.protocol import read_protocol
from visionscore.utils.errors import InputError

fuzz_settings = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
NUMBERS = ["0", "1", "2", "-1", "1.0", "1e3", "1e999", "nan", "99999999", str(2**63)]
TOKENS = [*NUMBERS, *" \n\n\r\t\0\ufeff\x1c\u2028é٣#;,\"'", "cut", "all", "1,2,3\n", "0 1\n"]
KEYS = ["nbClass", "overlaps", "sequences", "class_names", "pathExistingResults", "results_dir"]
STRINGS = ["", "gt", "C:\\gt", "\\\\", "~x", "/\0", "/" + "x" * 300]
PROTOCOL_TOKENS = [
    *NUMBERS,
    *"{}[]:,,(r#\n'",
    *("True", "None"),
    *(f', "{key}":' for key in KEYS),
    *(f'"{text}"' for text in STRINGS),
]
VALID_FILES = {
    "oad": {
        **dict.fromkeys(["gt/a", "run/Bounds/a"], "1,0,1"),
        "run/Frames/a": "1 1",
        "run/Scores/a": "0 1\n0 1",
        "names": "1;cut",
        "list": "a",
    },
    "framewise": {"gt/a": "cut", "run/a": "cut", "names": "", "list": "a"},
    "perframe": {"gt/a": "0 1", "run/a": "0 1", "names": "", "list": "a"},
}


def generate_texts(tokens):
    return st.lists(st.sampled_from(tokens), max_size=12).map("".join)


@pytest.mark.parametrize(
    ("format_name", "name"),
    [(k, name) for k, files in VALID_FILES.items() for name in files if k == "oad" or "/" in name],
)
@fuzz_settings
@given(content=generate_texts(TOKENS) | st.binary(max_size=20))
def test_arbitrary_file_content_gives_scores_or_input_error(
    write_files, format_name, name, content
):
    write_files(VALID_FILES[format_name] | {name: content})
    dataset = {"task": "action", "format": format_name, "path": "gt"}
    datasets = {"D": dataset | {"class_names": "names", "sequences": "list"}}

    with suppress(InputError):
        scores = evaluate(datasets, {"M": {"D": {"path": "run"}}}, num_workers=1, cache=False)
        assert all(value is None or value >= 0 for value in scores.overall().values())


@settings(fuzz_settings, max_examples=100)
@given(
    prefix=st.sampled_from(["", '{"pathLabel": "gt", "pathToEval": "run"']),
    suffix=generate_texts(PROTOCOL_TOKENS),
)
def test_arbitrary_protocol_gives_entries_or_input_error(write_files, prefix, suffix):
    write_files(VALID_FILES["oad"] | {"protocol.txt": prefix + suffix + "}"})

    with suppress(InputError):
        datasets, methods = read_protocol(Path("protocol.txt"), "OURS", [].append)
        assert (list(datasets), list(methods)) == (["protocol"], ["OURS"])

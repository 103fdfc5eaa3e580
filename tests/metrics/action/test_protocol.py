"""Protocol files of the OAD evaluation framework."""

from pathlib import Path

import pytest

from visionscore.metrics.action.formats.protocol import read_protocol
from visionscore.utils.errors import InputError

PATHS = '"pathLabel": "Label", "pathToEval": "run"'


@pytest.fixture
def parse_protocol(write_files):
    def read_text(text, notify=print):
        write_files({"x/Label/a": "1,0,9", "x/run/Bounds/a": "1,0,9", "x/trial.txt": text})
        return read_protocol(Path("x/trial.txt"), "Mine", notify)

    return read_text


def test_protocol_accepts_framework_keys_and_option_names(parse_protocol):
    options = """'canCorrect': True, "alphas_BoundedOverlap": [0, .5, 9e-1,], r"fps": +25,
        "boundsPredictionFolder": "Bounds\\\\", "class_names": ["#1", 'a"b'], "nbClass": None"""

    datasets, methods = parse_protocol(f"# a trial\n{{{PATHS}, {options}}}  # done")

    assert datasets["trial"].fields == {
        "task": "action",
        "format": "oad",
        "path": "Label",
        "export": True,
        "can_correct": True,
        "overlaps": [0, 0.5, 0.9],
        "fps": 25,
        "bounds_dir": "Bounds",
        "class_names": ["#1", 'a"b'],
    }
    assert list(methods) == ["Mine"]


@pytest.mark.parametrize("root", ["D:\\new\\Set\\", "/home/new/Set/", "\\\\host\\new\\\\Set\\"])
def test_nonexistent_absolute_path_resolves_beside_protocol(parse_protocol, root):
    notices = []

    datasets, _ = parse_protocol(
        f'{{"pathLabel": "{root}Label\\", "pathToEval": "run"}}', notices.append
    )

    assert datasets["Set"].fields["path"] == str(Path("x/Label").absolute())
    assert len(notices) == 1


def test_path_resolves_to_longest_existing_suffix(parse_protocol, write_files):
    write_files({"x/Set/Label/a": ""})

    datasets, _ = parse_protocol('{"pathLabel": "C:\\Set\\Label", "pathToEval": "run"}')

    assert datasets["Set"].fields["path"] == str(Path("x/Set/Label").absolute())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f'{{{PATHS},\n"nbClass": 1 + 1}}', "line 2: expected ',' or '}'"),
        (f'{{{PATHS},\n\n"nbClass": len("ab")}}', "line 3: expected a string in quotes"),
        (f'{{{PATHS}, "overlaps": [[0]]}}', "found ["),
        (f'{{{PATHS}, "class_names": "a\n"}}', "whose quote is not closed"),
        (f'{{{PATHS}, "nbclass": 3}}', "did you mean 'nbClass'"),
        (f'{{{PATHS}, "nbClass": 3, "nbClass": 4}}', "appears twice"),
        (f'{{{PATHS}, "nbClass": 3, "num_classes": 4}}', "a second time"),
        (f"{{{PATHS}}} {{}}", "nothing after the closing brace"),
        (f"{{{PATHS}", "found the end of the file"),
        ("", "expected '{'"),
        ('{"pathLabel": "Label"}', "key 'pathToEval'"),
        ('{"pathLabel": "Label", "pathToEval": "Label"}', "Label: is neither an output"),
        ('{"pathLabel": "Label", "pathToEval": "C:\\gone"}', "does not exist"),
    ],
)
def test_invalid_protocol_raises_input_error(parse_protocol, text, message):
    with pytest.raises(InputError) as error:
        parse_protocol(text)

    assert message in str(error.value)


def test_protocol_defaults_to_missing_skip_and_export(run_eval, write_files):
    write_files({"Label/a": "1,0,9", "Label/training": "1,0,9", "run/Bounds/a": "1,0,9"})
    write_files({"p.txt": f"{{{PATHS}}}"})

    outcome = run_eval("--protocol", "p.txt", "--metric-names", "actionf1")

    assert outcome.values(dataset="p", method="OURS")["Action_F1"] == 1
    assert "1/2" in Path("run/Results/p/summary.txt").read_text(encoding="utf-8")
    assert run_eval("--protocol", "p.txt", "--missing", "error").status == 2


def test_protocol_prediction_options_apply_to_scores_and_timelines(write_files, run_eval):
    protocol = {"pathLabel": "gt", "pathToEval": "run", "pred_class_offset": 1}
    text = repr(protocol | {"doExportVisual": True})
    write_files({"gt/a": "1,0,2", "run/Bounds/a": "0,0,2", "p.txt": text})

    assert run_eval("--protocol", "p.txt", "--metric-names", "jaccard").values()["Jaccard"] == 1
    assert Path("run/Results/p/timelines/a.png").exists()

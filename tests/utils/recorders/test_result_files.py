import csv
import errno
import os
import shutil
import signal
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from openpyxl import Workbook, load_workbook
from support import ROOT

from visionscore import eval as eval_script
from visionscore.utils.errors import InputError
from visionscore.utils.recorders.json import read_json
from visionscore.utils.recorders.npy import read_nested_scores


def read_sheet_values(path="book.xlsx"):
    """Return (method, dataset, key) → value, by looking up the headings."""
    datasets, keys, *rows = load_workbook(path)["Results"].values
    values, dataset = {}, None
    for column in range(1, len(keys)):
        dataset = datasets[column] or dataset
        values |= {(row[0], dataset, keys[column]): row[column] for row in rows}
    return {headings: value for headings, value in values.items() if value is not None}


def patch_write_to_fail(monkeypatch, error):
    def write_half_and_raise(path, content):
        with path.open("wb") as stream:
            stream.write(content[: len(content) // 2])
        raise error

    monkeypatch.setattr(Path, "write_bytes", write_half_and_raise)


def test_xlsx_second_run_keeps_values_under_their_headings(masks, run_eval):
    flags = [*masks.flags, "--record-xlsx", "book.xlsx", "--metric-names"]
    run_eval(*flags, "mae", "--include-datasets", "A", "--include-methods", "poor")
    run_eval(*flags, "bioa", "mae", "--include-datasets", "B", "A", "--include-methods", "good")

    assert read_sheet_values() == {
        ("poor", "a", "mae"): 0.3,
        **{("good", name, "mae"): 0.1 for name in "ab"},
        **{("good", name, "bioa"): 0.9 for name in "ab"},
    }


def test_xlsx_uses_full_dataset_names_when_short_headings_collide_across_runs(masks, run_eval):
    for name, error in (("Set-1", 1), ("set_1", 2)):
        masks.write([name], {"net": error})
        run_eval(*masks.flags, "--record-xlsx", "book.xlsx", "--metric-names", "mae")

    assert read_sheet_values() == {("net", "Set-1", "mae"): 0.1, ("net", "set_1", "mae"): 0.2}


def test_xlsx_update_keeps_other_sheets(masks, run_eval):
    workbook = Workbook()
    workbook.active.title, workbook.active["A1"] = "Notes", "=1+2"
    workbook.save("book.xlsx")

    run_eval(*masks.flags, "--record-xlsx", "book.xlsx")

    workbook = load_workbook("book.xlsx")
    assert (workbook.sheetnames, workbook["Notes"]["A1"].value) == (["Results", "Notes"], "=1+2")


def test_xlsx_complete_run_clears_coverage_of_partial_run(masks, run_eval):
    flags = [*masks.flags, "--record-xlsx", "book.xlsx", "--missing", "skip"]
    os.rename("good/A/0.png", "removed.png")
    run_eval(*flags)
    partial_values = read_sheet_values()
    os.rename("removed.png", "good/A/0.png")
    run_eval(*flags)

    assert partial_values["good", "a", "coverage"] == "2 of 3"
    assert ("good", "a", "coverage") not in read_sheet_values()


def test_xlsx_and_csv_escape_names_that_look_like_formulas(masks, run_eval):
    masks.write(["=A1"], {"=1+1": 1, "a_b&c%": 2})

    run_eval(*masks.flags, "--record-xlsx", "book.xlsx", "--record-csv", "all.csv")

    sheet = load_workbook("book.xlsx")["Results"]
    cells = [(sheet[address].value, sheet[address].data_type) for address in ("B1", "A3", "A4")]
    assert cells == [("=a1", "s"), ("=1+1", "s"), ("a_b&c%", "s")]
    rows = csv.DictReader(Path("all.csv").read_text().splitlines())
    assert {(r["dataset"], r["method"]) for r in rows} == {("'=A1", "'=1+1"), ("'=A1", "a_b&c%")}


def test_txt_is_appended_to_unless_to_overwrite_is_set(masks, run_eval):
    date_counts = []
    for flags in ([], [], ["--to-overwrite"]):
        run_eval(*masks.flags, "--record-txt", "new/log.txt", "--num-bits", "5", *flags)
        date_counts.append(Path("new/log.txt").read_text().count("Date:"))

    assert date_counts == [1, 2, 1]


def test_full_disk_keeps_existing_file_and_exits_2(masks, run_eval, monkeypatch):
    Path("out").mkdir()
    Path("out/log.txt").write_text("earlier")
    patch_write_to_fail(monkeypatch, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)))

    outcome = run_eval(*masks.flags, "--record-txt", "out/log.txt")

    assert outcome.status == 2
    assert "log.txt: cannot be written: No space left" in outcome.err
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == {"log.txt": "earlier"}
    assert "Dataset: A" in outcome.out


def test_npy_reader_rejects_pickle_that_calls_a_function():
    class CreatesDirectory:
        def __reduce__(self):
            return os.mkdir, ("created",)

    np.save("scores.npy", {"D": {"M": {"sm": CreatesDirectory()}}})

    with pytest.raises(InputError, match="mkdir, which is not allowed"):
        read_nested_scores(Path("scores.npy"))
    assert not Path("created").exists()


def test_npy_reader_accepts_numpy_values_and_defaultdict():
    methods = {"M": {"sm": np.float32(0.5), "em": np.array([1.0, 0.25])}, "binary": None}
    np.save("scores.npy", defaultdict(dict, D=methods))

    assert read_nested_scores(Path("scores.npy")) == {
        "D": {"M": {"sm": 0.5, "em": [1, 0.25]}, "binary": {}}
    }


def test_json_reader_rejects_newer_format_version():
    Path("later.json").write_text('{"version": 2, "scores": {}}')

    with pytest.raises(InputError, match="newer visionscore"):
        read_json(Path("later.json"))


def test_quoted_scores_appear_in_tables_but_not_in_records(masks, score):
    Path("known.yaml").write_text("Paper: {mae: 0.25}")

    dataset = {"path": "gt/A", "known_scores": "known.yaml"}
    outcome = score(
        dataset, {"path": "good/A"}, "--record-xlsx", "book.xlsx", "--metric-names", "mae"
    )

    assert "| Paper (quoted) | 0.250 |" in outcome.out
    assert read_sheet_values() == {("M", "d", "mae"): 0.1, ("Paper (quoted)", "d", "mae"): 0.25}
    assert [record["method"] for record in outcome.results["scores"]] == ["M"]


def test_invalid_quoted_scores_emit_notice_and_exit_0(masks, score):
    Path("known.yaml").write_text("Paper: {mae: low}")

    outcome = score({"path": "gt/A", "known_scores": "known.yaml"}, {"path": "good/A"})

    assert outcome.status == 0
    assert "known.yaml: Paper.mae: expected a number" in outcome.err


def test_xlsx_rejects_dataset_with_changed_ground_truth_and_writes_the_others(masks, run_eval):
    flags = [*masks.flags, "--record-xlsx", "book.xlsx", "--metric-names", "mae"]
    run_eval(*flags, "--include-methods", "good")
    shutil.copy("good/A/0.png", "gt/A/0.png")

    outcome = run_eval(*flags, "--include-methods", "poor")

    assert outcome.status == 2
    assert "A is not written beside its earlier scores, as its ground truth differs" in outcome.err
    assert read_sheet_values() == {
        ("good", "a", "mae"): 0.1,
        ("good", "b", "mae"): 0.1,
        ("poor", "b", "mae"): 0.3,
    }
    assert outcome.values(dataset="A")["mae"] == pytest.approx((0.2 + 0.3 + 0.3) / 3)


def test_xlsx_rejects_changed_options_until_columns_are_deleted(masks, score):
    def run_with_threshold(threshold):
        dataset = {"path": "gt/A", "mask_threshold": threshold}
        return score(dataset, {"path": "good/A"}, "--record-xlsx=book.xlsx", "--metric-names=mae")

    run_with_threshold(128)
    old_content = Path("book.xlsx").read_bytes()
    assert "its option mask_threshold differs (128 and 10)" in run_with_threshold(10).err
    assert Path("book.xlsx").read_bytes() == old_content

    workbook = load_workbook("book.xlsx")
    workbook["Results"].delete_cols(2)
    workbook.save("book.xlsx")

    assert [run_with_threshold(threshold).status for threshold in (10, 10, 128)] == [0, 0, 2]


def test_intervals_and_significance_appear_in_console_and_xlsx(masks, run_eval):
    masks.write(["A"], {"good": 1, "=poor": 3}, images=6)
    flags = [*masks.flags, "--record-xlsx", "book.xlsx", "--metric-names", "mae"]

    outcome = run_eval(*flags, "--intervals", "--compare-to", "=poor")

    assert "| good    | 0.100* [0.100, 0.100] |\n| =poor   | 0.300  [0.300, 0.300] |" in outcome.out
    assert "* differs from =poor" in outcome.out
    # Two of the 2⁶ permutations give a difference at least this large.
    assert {key: v for (method, _, key), v in read_sheet_values().items() if method == "good"} == {
        **dict.fromkeys(["mae", "mae low", "mae high"], 0.1),
        "mae p": pytest.approx(2 / 64),
        "mae vs": "=poor",
    }
    sheet = load_workbook("book.xlsx")["Results"]
    assert [sheet[address].number_format for address in ("B3", "B4")] == ['General"*"', "General"]
    assert sheet["F3"].data_type == "s"

    run_eval(*flags)

    assert read_sheet_values() == {("good", "a", "mae"): 0.1, ("=poor", "a", "mae"): 0.3}
    assert load_workbook("book.xlsx")["Results"]["B3"].number_format == "General"


def test_partial_coverage_appears_in_sample_csv_csv_txt_and_console(masks, score):
    os.remove("good/A/0.png")
    shutil.copy("poor/A/2.png", "good/A/2.png")
    outputs = ["--record-samples=samples.csv", "--record-csv=all.csv", "--record-txt=log.txt"]

    outcome = score(
        {"path": "gt/A"}, {"path": "good/A"}, "--missing=skip", "--metric-names=mae", *outputs
    )

    heading, *rows = csv.reader(Path("samples.csv").read_text().splitlines())
    assert heading == ["dataset", "method", "sample", "mae", "predicted", "samples"]
    assert [row[:3] + row[4:] for row in rows] == [["D", "M", name, "2", "3"] for name in "12"]
    assert [float(row[3]) for row in rows] == pytest.approx([0.1, 0.3])
    assert Path("all.csv").read_text().endswith(",2,3\n")
    assert "coverage: 2/3" in Path("log.txt").read_text()
    assert "| 0.200 |      2/3 |" in outcome.out


def test_non_ascii_names_and_paths_work_with_cp1252_console(masks):
    masks.write(["数据"], {"网络 é": 1})
    outputs = [f"--record-{kind}=结果 é/a b.{kind}" for kind in ("txt", "csv", "xlsx", "html")]

    process = subprocess.run(
        [sys.executable, ROOT / "eval.py", *masks.flags, *outputs, "--metric-names=mae"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )

    assert (process.returncode, process.stderr) == (0, b"")
    assert r"\u7f51\u7edc é" in process.stdout.decode("cp1252")
    assert read_sheet_values("结果 é/a b.xlsx") == {("网络 é", "数据", "mae"): 0.1}
    for kind in ("txt", "csv", "html"):
        assert "网络 é" in Path(f"结果 é/a b.{kind}").read_text(encoding="utf-8")


def test_keyboard_interrupt_during_write_keeps_existing_workbook(masks, run_eval, monkeypatch):
    flags = [*masks.flags, "--record-xlsx", "out/book.xlsx"]
    run_eval(*flags)
    old_content = Path("out/book.xlsx").read_bytes()
    patch_write_to_fail(monkeypatch, KeyboardInterrupt())

    assert eval_script.main(flags) == 130
    assert [path.read_bytes() for path in Path("out").iterdir()] == [old_content]


@pytest.mark.skipif(not hasattr(signal, "SIGXFSZ"), reason="needs a limit on file sizes")
def test_process_killed_during_write_keeps_existing_file(masks):
    Path("scores.json").write_text("earlier")
    # The system kills a process whose file grows past the limit.
    code = f"""if True:
        import resource, signal, sys
        sys.path.insert(0, {str(ROOT)!r})
        from visionscore.eval import main
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        main()"""

    flags = [*masks.flags, "--no-cache", "--record-json", "scores.json"]
    process = subprocess.run([sys.executable, "-B", "-c", code, *flags], capture_output=True)

    assert process.returncode == -signal.SIGXFSZ
    assert Path("scores.json").read_text() == "earlier"
    assert [path.stat().st_size for path in Path().glob(".*.tmp")] == [1000]

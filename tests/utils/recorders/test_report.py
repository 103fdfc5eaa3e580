import base64
import io
import json
import os
import re
import shutil
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageColor
from support import ROOT

from visionscore.utils import visualizations
from visionscore.utils.recorders import html
from visionscore.utils.recorders.drawings import draw_visualization
from visionscore.utils.recorders.settings import OutputSettings
from visionscore.utils.results import (
    Coverage,
    DatasetResult,
    MethodResult,
    OutputSpecs,
    Record,
    Results,
    ValueSpec,
)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
REPORT_FLAGS = ["--record-html", "report.html"]
MARKUP = '</script><img src=x onerror="document.title=1">{{ 1 }}&amp;'


def read_page():
    return Path("report.html").read_text(encoding="utf-8")


def evaluate_in_browser(function_body):
    """Open the report, and return the result of running the JavaScript `function_body` in it."""
    if not CHROMIUM:
        pytest.skip("needs Chromium")
    script = f"""
        const all = (query, root = document) => [...root.querySelectorAll(query)];
        const texts = (query, root) => all(query, root).map((node) => node.textContent.trim());
        const choose = (menu, title) => {{
            menu.selectedIndex = texts("option", menu).indexOf(title);
            menu.dispatchEvent(new Event("change"));
        }};
        document.body.textContent = JSON.stringify((() => {{ {function_body} }})());"""
    page_path = Path("probed.html").absolute()
    page_path.write_text(
        read_page().replace("</body>", f"<script>{script}</script>"), encoding="utf-8"
    )
    flags = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    process = subprocess.run(
        [
            CHROMIUM,
            *flags,
            f"--user-data-dir={page_path.parent}/profile",
            "--dump-dom",
            page_path.as_uri(),
        ],
        capture_output=True,
        timeout=120,
        check=True,
    )
    return json.loads(unescape(re.search("<body>(.*)</body>", process.stdout.decode(), re.S)[1]))


def build_results(datasets, methods, classes):
    """The method with index m scores (m + 1) / 100 overall, and (m + c) % 7 / 10 in class c."""
    outputs = OutputSpecs([ValueSpec("AP", scale="percent", headline=True)])
    results = Results(methods=list(methods))
    for name in datasets:
        results.datasets[name] = DatasetResult(
            outputs=outputs, notices=[name], options={name: name}
        )
        for m, method in enumerate(methods):
            pair = {"dataset": name, "method": method}
            results.method_results.append(MethodResult(**pair, coverage=Coverage(1, 1)))
            results.scores.append(
                Record(**pair, values={"AP": (m + 1) / 100}, curves={"PR": [1, 0]})
            )
            results.scores += [
                Record(**pair, class_name=class_name, values={"AP": (m + c) % 7 / 10})
                for c, class_name in enumerate(classes)
            ]
    return results


def test_score_table_marks_best_three_and_sorts_best_first(masks, run_eval):
    masks.write(["A"], {"c": 3, "a": 1, "e": 4, "b": 2, "d": 2}, images=9)
    run_eval(
        *masks.flags, *REPORT_FLAGS, "--metric-names", "mae", "--compare-to", "a", "--intervals"
    )

    page_state = evaluate_in_browser("""
        const table = document.querySelector("table"), names = () => texts("tbody th", table);
        const ranks = all("td", table).map((cell) => cell.className);
        const cells = texts("td", table), orders = [names()];
        for (const column of [1, 1, 0]) {
            all("thead button", table)[column].click();
            orders.push(names());
        }
        choose(document.querySelector(".galleries select"), "c");
        const shown = all(".galleries h4").filter((title) => title.offsetHeight);
        return {ranks, cells, orders: orders.map((order) => order.join("")),
                shown: shown.map((title) => title.textContent)};""")

    assert page_state["ranks"] == ["rank3", "rank1", "", "rank2", "rank2"]
    assert page_state["cells"][:2] == ["0.300*[0.300, 0.300]", "0.100[0.100, 0.100]"]
    assert page_state["orders"] == ["caebd", "abdce", "ecbda", "abcde"]
    assert page_state["shown"] == ["c: worst samples, by mae", "c: largest losses to a, by mae"]


def test_breakdown_escapes_names_and_ranks_each_row():
    results = build_results([MARKUP], [MARKUP, "b"], [MARKUP, "dog"])
    html.write_html(Path("report.html"), results, OutputSettings(1, False))

    page_state = evaluate_in_browser("""
        return {images: all("img").length, title: document.title, heading: texts("nav a"),
                rows: all(".breakdown tr").map((row) => texts("th, td", row)),
                best: texts(".breakdown .rank1")};""")

    assert (page_state["images"], page_state["heading"]) == (0, [MARKUP])
    assert page_state["title"].startswith("visionscore")
    assert page_state["rows"] == [
        ["class", MARKUP, "b"],
        [MARKUP, "0.0", "10.0"],
        ["dog", "10.0", "20.0"],
    ]
    assert page_state["best"] == ["10.0", "20.0"]


def test_report_has_drawings_for_every_task_and_no_external_resources(run_demo):
    outcome = run_demo(*REPORT_FLAGS, "--include-methods", "Ours")

    sections = read_page().split("<section")[1:]
    assert len(sections) == len(outcome.results["datasets"]) >= 5
    assert all(re.search('<svg class="(image|timeline)"', section) for section in sections)
    assert "Earlier work (quoted)" in read_page()
    assert not re.search(r'(src|href)="(?!#|data:)|url\(|@import', read_page())


def test_report_has_the_charts_and_tables_that_tasks_declare(run_demo):
    metrics = ["precision", "recall", "mae", "operating"]
    run_demo(*REPORT_FLAGS, "--include-datasets", "Salient", "Traffic", "--metric-names", *metrics)

    sod, detection = read_page().split("<section")[1:]
    assert re.findall('class="plot"><figcaption>(.*?)<', sod) == ["precision–recall"]
    titles = re.findall('class="plot"><figcaption>(.*?)<', detection)
    assert titles[-1] == "calibration"
    assert not {"confusion", "bin_count", "bin_confidence", "bin_precision"} & set(titles)
    assert 'data-title="Confusion of Ours"' in detection


def test_report_does_not_import_matplotlib(masks):
    command = [sys.executable, "-X", "importtime", ROOT / "eval.py", *masks.flags, *REPORT_FLAGS]

    process = subprocess.run(command, capture_output=True, text=True, check=True)

    assert "jinja2" in process.stderr
    assert "matplotlib" not in process.stderr


def test_report_shows_coverage_failures_and_notices(masks, run_eval):
    os.remove("good/A/0.png")
    Path("poor/B/1.png").write_bytes(b"")

    outcome = run_eval(*masks.flags, *REPORT_FLAGS, "--missing", "skip")

    digest = outcome.results["datasets"]["A"]["truth_digest"]
    for text in ("<td>2/3", "<sup>†</sup>", "1 missing prediction", "poor on B:", digest):
        assert text in read_page()


def test_galleries_hold_worst_samples_and_largest_gains_and_losses(masks, run_eval):
    masks.write(["A"], {"new": 2, "old": 2, "one": 1, "five": 5}, images=6)
    shutil.copy("five/A/0.png", "new/A/4.png")
    shutil.copy("one/A/0.png", "new/A/2.png")

    flags = ["--include-methods", "new", "old", "--compare-to", "old", "--metric-names", "mae"]
    run_eval(*masks.flags, *REPORT_FLAGS, *flags)

    shown = {part.split(",")[0]: re.findall("<h5>(.)", part) for part in read_page().split("<h4>")}
    assert shown["new: worst samples"] == ["4", "0", "1", "3"]
    assert (shown["new: largest gains over old"], shown["new: largest losses to old"]) == (
        ["2"],
        ["4"],
    )


@pytest.mark.parametrize("worker_count", [1, 3])
@pytest.mark.parametrize(
    ("megabytes", "omitted_methods"), [(60, ["a, b, c"]), (30, ["a, b"]), (1, [])]
)
def test_gallery_budget_is_spent_on_last_methods_first(
    run_eval, worker_count, megabytes, omitted_methods
):
    for directory in ("truth", *"abcde"):
        Path(directory).mkdir()
        for name in "01":
            Image.fromarray(np.eye(8, dtype=np.uint8) * 255).save(f"{directory}/{name}.png")
    # Each method rereads both masks, within a budget of 200 MB. Two methods are always drawn.
    for path in Path("truth").iterdir():
        os.truncate(path, megabytes * 10**6)  # Decoders ignore the padding.

    run_eval("--gt", "truth", "--pred", *"abcde", "--num-workers", worker_count, *REPORT_FLAGS)

    assert re.findall("No visualizations of (.*?):", read_page()) == omitted_methods


def test_byte_budget_is_shared_among_datasets_and_truncation_is_noted(monkeypatch):
    assert sum(html.BYTE_BUDGETS.values()) <= 18e6
    monkeypatch.setattr(html, "BYTE_BUDGETS", html.BYTE_BUDGETS | {"breakdowns": 60_000})
    results = build_results("ABC", [f"m{m}" for m in range(10)], [f"c{c}" for c in range(300)])

    html.write_html(Path("report.html"), results, OutputSettings(1, False))

    sections = read_page().split("<section")[1:]
    assert ["AP by class" in section for section in sections] == [True, True, False]
    assert ["left out" in section for section in sections] == [False, False, True]
    assert all("<td>1.0" in section for section in sections)


def test_dataset_with_scores_only_in_its_parts_keeps_its_notices():
    results = build_results(["parent", "parent/part"], ["m"], [])
    del results.scores[0]

    html.write_html(Path("report.html"), results, OutputSettings(1, False))

    parent, part = read_page().split("<section")[1:]
    assert ("<li>parent</li>" in parent, "<td>" in parent, "<td>1.0" in part) == (True, False, True)


def test_error_map_is_downscaled_and_blended_with_source_image():
    labels = np.zeros((1000, 2000), np.uint8)
    labels[:, 1000:] = 1
    Image.new("RGB", (200, 100), "black").save("source.png")
    Path("broken.png").write_bytes(b"no image")

    def read_corner_pixels(image_path):
        drawing = draw_visualization(
            visualizations.ErrorMap(
                labels, {"missed": visualizations.FALSE_NEGATIVE_COLOR}, image_path
            )
        )
        image = Image.open(io.BytesIO(base64.b64decode(drawing.image_url.split(",")[1])))
        assert image.size == (360, 180)
        return [image.convert("RGB").getpixel((x, 0)) for x in (0, 359)]

    assert read_corner_pixels("")[1] == ImageColor.getrgb(visualizations.FALSE_NEGATIVE_COLOR)
    assert read_corner_pixels("broken.png") == read_corner_pixels("")
    assert max(read_corner_pixels("source.png")[0]) < 5 < min(read_corner_pixels("")[0])


def test_boxes_are_scaled_and_limited_to_300():
    box = visualizations.Box(100, 50, 300, 250, visualizations.FALSE_POSITIVE_COLOR)

    drawing = draw_visualization(visualizations.BoxOverlay([box] * 1000, {}, (720, 400)))

    assert (drawing.size, drawing.boxes[0][:4]) == ((360, 200), (50, 25, 150, 125))
    assert drawing.caption == "300 of 1000 boxes shown"


def test_long_timeline_keeps_one_interval_per_pixel():
    intervals = [
        visualizations.Interval(start, start + 1, visualizations.TRUE_POSITIVE_COLOR, "walk")
        for start in range(9000)
    ]

    drawing = draw_visualization(
        visualizations.Timeline(
            [visualizations.TimelineRow("", intervals, range(9000))], (0, 9000), "s", {}
        )
    )

    assert len(drawing.rows[0].intervals) == len(drawing.rows[0].marks) == drawing.width + 1
    assert [label for _, label in drawing.ticks] == ["0", "2000", "4000", "6000", "8000"]

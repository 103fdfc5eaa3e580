"""Small files that would expand without bound are rejected within memory and CPU limits."""

import json
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest
from support import CONFIG_FLAGS, ROOT

resource = pytest.importorskip("resource")


def run_and_get_error(*flags):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [sys.executable, ROOT / "eval.py", "--num-workers=1", *flags]
    process = subprocess.run(command, preexec_fn=set_limits, capture_output=True, text=True)
    assert (process.returncode, "Traceback" in process.stderr) == (2, False), process.stderr
    return process.stderr


def write_configs(dataset, path):
    Path("datasets.json").write_text(json.dumps({"D": dataset}))
    Path("methods.json").write_text(json.dumps({"M": {"D": {"path": path}}}))
    return CONFIG_FLAGS


def test_image_of_billion_pixels_exits_2(masks):
    png = bytearray(Path("good/A/1.png").read_bytes())
    png[16:24] = struct.pack(">II", 32_000, 32_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    Path("good/A/1.png").write_bytes(png)

    assert "1.png: the image has over 268435456 pixels" in run_and_get_error(*masks.flags)


EXPONENTIAL_ALIASES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{depth + 1}: &a{depth + 1} {{<<: [{', '.join([f'*a{depth}'] * 9)}]}}\n"
    for depth in range(12)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("d.yaml", EXPONENTIAL_ALIASES, "aliases expand"),
        ("d.yaml", "A: &a {mask: *a}", "cycle"),
        ("d.yaml", "A: " + "[" * 5000, "nested too deeply"),
        ("d.json", '{"A": ' + "[" * 500_000, "nested too deeply"),
    ],
    ids=["aliases", "cycle", "deep yaml", "deep json"],
)
def test_config_with_unbounded_expansion_exits_2(masks, name, text, message):
    Path(name).write_text(text)

    assert message in run_and_get_error("--dataset-json", name, "--method-json", "methods.json")


def test_deeply_nested_data_file_exits_2():
    Path("gt.json").write_text('{"info": ' + "[" * 500_000)
    flags = write_configs({"task": "detection", "format": "coco", "path": "gt.json"}, "gt.json")

    assert "gt.json: is nested too deeply" in run_and_get_error(*flags)


@pytest.mark.parametrize("has_correct_size", [True, False])
def test_zip_with_1000_to_1_compression_exits_2(has_correct_size):
    Path("gt/s/gt").mkdir(parents=True)
    Path("gt/s/gt/gt.txt").write_text("1,1,0,0,5,5,1,1,1\n")
    with zipfile.ZipFile("results.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=4) as archive:
        with archive.open("s.txt", "w") as member:
            for _ in range(80):
                member.write(bytes(1 << 20))
        if not has_correct_size:
            archive.getinfo("s.txt").file_size = 1000
    flags = write_configs({"task": "tracking", "path": "gt"}, "results.zip")

    assert (
        "would expand to 80 MiB" if has_correct_size else "results.zip/s.txt: cannot be extracted"
    ) in run_and_get_error(*flags)

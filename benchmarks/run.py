#!/usr/bin/env python3
"""Time our commands and their peers as whole processes, and print a Markdown table.

Each time is the minimum of several runs, with an empty result cache. The exit status is 1 if a
score differs from a peer's. Requires Linux or macOS, and python3.13 on PATH for the peers.
"""

import argparse
import copy
import hashlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from definitions import GROUPS, Benchmark

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
STORAGE_DIRECTORY = Path(tempfile.gettempdir()) / "visionscore-benchmarks"
"""Holds the generated workloads and the peers' virtual environment."""
PEER_PYTHON_VERSION = "3.13"
"""The newest Python for which every package in requirements.txt has a wheel."""
MAX_SECONDS_PER_TOOL = 8
"""A tool whose runs add up to this time is not run again."""
SCORE_TOLERANCE = 1e-6


class Timing(NamedTuple):
    seconds: float
    peak_mb: int
    """Peak resident memory of the largest process."""
    output: str


def get_peer_python() -> Path:
    """Return the interpreter of the peers' environment, creating it on first use."""
    requirements = BENCHMARK_DIRECTORY / "requirements.txt"
    digest = hashlib.sha256(requirements.read_bytes()).hexdigest()[:8]
    environment = STORAGE_DIRECTORY / f"peers-{PEER_PYTHON_VERSION}-{digest}"
    python, marker_path = environment / "bin/python", environment / "ready"
    if not marker_path.exists():
        base_python = f"python{PEER_PYTHON_VERSION}"
        if not shutil.which(base_python):
            sys.exit(f"{base_python} is not on PATH; the packages in {requirements} require it")
        # A pyenv shim runs only the selected version.
        variables = os.environ | {"PYENV_VERSION": PEER_PYTHON_VERSION}
        subprocess.run([base_python, "-m", "venv", environment], env=variables, check=True)
        install_arguments = ["-m", "pip", "install", "-qq", "--prefer-binary", "-r", requirements]
        subprocess.run([python, *install_arguments], check=True)
        marker_path.touch()
    return python


def generate_workload(workload: str, seed: int = 0, scale: float = 1) -> Path:
    """Return the directory of `workload` (a script and its options), generating it if absent."""
    script, *options = workload.split()
    directory = STORAGE_DIRECTORY / "-".join([Path(script).stem, *options, str(seed), f"{scale:g}"])
    if not (directory / "methods.json").exists():
        command = [get_peer_python(), BENCHMARK_DIRECTORY / "workloads" / script, directory]
        subprocess.run([*command, f"--seed={seed}", f"--scale={scale}", *options], check=True)
    return directory


def time_command(command: list[str | Path], directory: Path, cache_directory: str = "") -> Timing:
    """Run `command` in `directory`, and exit if it fails."""
    with tempfile.TemporaryFile("w+") as log:
        variables = os.environ | {"VISIONSCORE_CACHE": cache_directory}
        start_time = time.perf_counter()
        process = subprocess.Popen(command, cwd=directory, env=variables, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start_time
        log.seek(0)
        output = log.read().strip()
    if status:
        sys.exit(f"{' '.join(map(str, command))} failed: {output[-600:]}")
    # ru_maxrss is in bytes on macOS and in kilobytes on Linux.
    units_per_mb = 2**20 if sys.platform == "darwin" else 2**10
    return Timing(seconds, usage.ru_maxrss // units_per_mb, output)


def time_visionscore(benchmark: Benchmark, directory: Path) -> Timing:
    """Time `benchmark.command`. The output is the last overall record's values, as JSON."""
    with tempfile.TemporaryDirectory() as output_directory:
        for command_line in filter(None, (benchmark.setup_command, benchmark.command)):
            script, *flags = (
                argument.replace("$OUT", output_directory) for argument in command_line.split()
            )
            command = [sys.executable, BENCHMARK_DIRECTORY.parent / script, *flags]
            timing = time_command(command, directory, output_directory)
        result_path = Path(output_directory, "scores.json")
        overall_values = {}
        if benchmark.peers and result_path.exists():
            for record in json.loads(result_path.read_bytes())["scores"]:
                if record["class"] == record["sequence"] == "all":
                    overall_values = record["values"]
    return copy.replace(timing, output=json.dumps(overall_values))


def time_benchmark(benchmark: Benchmark, directory: Path, round_count: int) -> dict[str, Timing]:
    """Return each tool's fastest run. Runs are interleaved, so that load affects all tools."""
    timings_by_tool: dict[str, list[Timing]] = {tool: [] for tool in ("ours", *benchmark.peers)}
    for _ in range(round_count):
        for tool, timings in timings_by_tool.items():
            if sum(timing.seconds for timing in timings) >= MAX_SECONDS_PER_TOOL:
                continue
            if tool == "ours":
                timings.append(time_visionscore(benchmark, directory))
            else:
                command = [get_peer_python(), BENCHMARK_DIRECTORY / "peers.py", tool]
                timings.append(time_command(command, directory))
    return {tool: min(timings) for tool, timings in timings_by_tool.items()}


def find_mismatches(our_timing: Timing, peer_timing: Timing) -> list[str]:
    """Return a message for each of the peer's values that ours differs from."""
    actual_values = json.loads(our_timing.output)
    expected_values = json.loads(peer_timing.output.splitlines()[-1])
    return [
        f"{key} is {actual_values.get(key)}, expected {expected}"
        for key, expected in expected_values.items()
        if not math.isclose(actual_values.get(key) or 0, expected, abs_tol=SCORE_TOLERANCE)
    ]


def format_table_row(name: str, our_timing: Timing, peer_timings: dict[str, Timing]) -> str:
    times = ", ".join(f"{peer} {timing.seconds:.2f} s" for peer, timing in peer_timings.items())
    ratios = ", ".join(
        f"{timing.seconds / our_timing.seconds:.2f}" for timing in peer_timings.values()
    )
    return f"| {name} | {our_timing.seconds:.2f} s | {our_timing.peak_mb} MB | {times} | {ratios} |"


def main() -> int:
    benchmarks = {**group for group in GROUPS.values()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="+", metavar="NAME", choices=[*GROUPS, *benchmarks], help="%(choices)s"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--scale", type=float, default=1, help="multiplies each workload's size")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    selected_names = [*GROUPS.get(name, [name]) for name in args.names]
    mismatches = []
    print("| benchmark | ours | peak | peers | ratio |\n|---|--:|--:|---|--:|")
    for name in selected_names:
        directory = generate_workload(benchmarks[name].workload, args.seed, args.scale)
        timings = time_benchmark(benchmarks[name], directory, args.rounds)
        our_timing = timings.pop("ours")
        print(format_table_row(name, our_timing, timings), flush=True)
        for peer, peer_timing in timings.items():
            for message in find_mismatches(our_timing, peer_timing):
                mismatches.append(f"{name}, {peer}: {message}")
    print(*mismatches, sep="\n", file=sys.stderr)
    return int(bool(mismatches))


if __name__ == "__main__":
    sys.exit(main())

"""--scheduler, on a Dask cluster of two worker processes on the loopback interface."""

import socket
from importlib import import_module
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from support import ROOT

from visionscore.utils.engine.cluster import connect_cluster
from visionscore.utils.errors import InputError


@pytest.fixture(scope="module")
def client():
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        LocalCluster(n_workers=2, env={"PYTHONPATH": str(ROOT)}, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    client.wait_for_workers(2)
    return ["--scheduler", client.scheduler.address, "--no-cache"]


def test_cluster_scores_equal_local_scores_for_all_tasks(run_demo, on_cluster):
    remote, local = run_demo(*on_cluster), run_demo("--no-cache")

    assert remote.status == 0, remote.err
    assert remote.results == local.results


def test_changed_file_is_computed_again(masks, run_eval, on_cluster):
    run_eval(*masks.flags, *on_cluster)
    masks.write(["A", "B"], {"good": 2, "poor": 3})

    outcome = run_eval(*masks.flags, *on_cluster)

    assert outcome.values(dataset="A", method="good")["mae"] == pytest.approx(0.2)


def test_invalid_file_fails_only_its_method(masks, run_eval, on_cluster):
    Path("good/A/1.png").write_text("hello")

    outcome = run_eval(*masks.flags, *on_cluster)

    assert (outcome.status, len(outcome.results["scores"])) == (2, 3)
    assert "1.png" in outcome.err


def test_other_version_on_worker_is_rejected(masks, run_eval, client, on_cluster):
    def set_version(version):
        modules = [import_module(f"visionscore{name}") for name in ("", ".utils.engine.cluster")]
        earlier_version = modules[0].__version__
        for module in modules:
            module.__version__ = version
        return earlier_version

    (version,) = set(client.run(set_version, "0.0.1").values())
    try:
        outcome = run_eval(*masks.flags, *on_cluster)
    finally:
        client.run(set_version, version)

    assert (outcome.status, outcome.results["scores"]) == (2, [])
    assert "has visionscore 0.0.1" in outcome.err
    assert f"install visionscore {version}" in outcome.err


def test_path_invisible_to_worker_is_reported(client):
    with (
        connect_cluster(client.scheduler.address, print) as cluster,
        cluster.open_pool("shared", [str(Path("absent/1.png").absolute())], []) as pool,
        pytest.raises(InputError, match=r"1\.png: a worker on .* cannot see it"),
    ):
        list(pool.map_calls([len]))


def test_killed_worker_changes_no_score(masks, run_eval, client, on_cluster):
    masks.write(["A"], {"good": 1, "poor": 3}, images=80)
    marker_path = Path("killed").absolute()

    Path("crash.py").write_text(f"""
import os, pathlib, visionscore
def crash_once(prediction, ground_truth):
    if not (marker := pathlib.Path({str(marker_path)!r})).exists():
        marker.touch()
        os._exit(1)
    return prediction.mean()
visionscore.register_metric("sod", "mean", crash_once, better="higher")
""")
    flags = [*masks.flags, "--plugin", "crash.py", "--metric-names", "mae", "mean"]

    remote = run_eval(*flags, *on_cluster)

    assert marker_path.exists()
    assert (remote.status, remote.results) == (0, run_eval(*flags).results)


def test_cluster_runs_edited_plugin_and_its_edited_import(masks, run_eval, on_cluster):
    plugin = """
import scale, visionscore
visionscore.register_metric("sod", "area", lambda p, g: scale.FACTOR * {}, better="higher")
"""
    flags = [*masks.flags, *on_cluster, "--plugin=area.py", "--metric-names=area", "--intervals"]
    values = []
    for expression, factor in (("p.mean()", "1"), ("g.mean()", "1"), ("g.mean()", "100")):
        Path("area.py").write_text(plugin.format(expression))
        Path("scale.py").write_text(f"FACTOR = {factor}")
        values.append(run_eval(*flags).values(dataset="A", method="poor")["area"])

    assert values == pytest.approx([0.8, 0.5, 50])


def test_plugin_error_on_cluster_names_line_and_sample(masks, run_eval, on_cluster):
    Path("bad.py").write_text(
        "import visionscore as v\nv.register_metric('sod', 'x', lambda p, g: 1 / 0, better='lower')"
    )

    outcome = run_eval(*masks.flags, *on_cluster, "--plugin=bad.py", "--metric-names=x")

    (message,) = outcome.err.splitlines()
    assert (outcome.status, "bad.py: line 2: sample 0" in message) == (2, True)


def test_unreachable_scheduler_exits_2(masks, run_eval, monkeypatch):
    monkeypatch.setattr("visionscore.utils.engine.cluster._CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as bound:  # Bound, but not listening.
        bound.bind(("127.0.0.1", 0))
        outcome = run_eval(*masks.flags, "--scheduler", "{}:{}".format(*bound.getsockname()))

    assert outcome.status == 2
    assert "cannot connect" in outcome.err

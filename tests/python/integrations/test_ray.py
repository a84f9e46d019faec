"""`isolet.ray`, on two nodes of this machine."""

import os
import runpy
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import ray
from ray._private.node import Node
from ray.cluster_utils import Cluster

import isolet
import isolet.ray
from support import ROOT, value_of

LOOPBACK = {"node_ip_address": "127.0.0.1", "num_cpus": 1, "include_log_monitor": False}


@pytest.fixture(scope="module")
def cluster():
    assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported before conftest.py"
    # The folder holds sockets, whose paths must be short.
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
        pytest.MonkeyPatch.context() as patch,
    ):
        # With the dashboard and reporting off, its process would still ask the clouds' metadata addresses.
        patch.setattr(Node, "start_api_server", lambda *args, **options: None)
        patch.setenv("HOME", home)
        patch.setenv("RAY_TMPDIR", home)
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 500}
        cluster = Cluster()
        try:
            cluster.add_node(**LOOPBACK, include_dashboard=False, no_monitor=True, _system_config=quick)
            cluster.add_node(**LOOPBACK)
            patch.setenv("RAY_ADDRESS", cluster.address)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def connected(cluster):
    ray.init(address=cluster.address, ignore_reinit_error=True, log_to_driver=False)
    return cluster


def test_a_cluster_is_never_started_unasked():
    ray.shutdown()
    with pytest.raises(isolet.StateError, match=r"ray\.init"):
        isolet.ray.map(["1"])


def test_the_example(cluster, capsys):
    ray.shutdown()
    runpy.run_path(str(ROOT / "examples/integrations/on_ray.py"))
    printed = capsys.readouterr()
    assert printed.out.endswith("498501\n")
    assert "1000/1000" in printed.err


def test_results_are_whole_and_failures_stay_apart(connected):
    programs = ["print(twice(n))\nopen('f', 'w').write('x')", "1 / 0", "while True: pass", "ask(1)"]
    tools = {"twice": lambda n: 2 * n, "ask": None}
    options = {"inputs": {"n": 4}, "tools": tools, "limits": isolet.Limits(cpu=0.2), "restore": "cow"}
    fine, raised, endless, paused = isolet.ray.map(iter(programs), **options)
    assert (fine.stdout, fine.files, fine.calls[0].args, fine.stats.restore) == (
        "8\n",
        {"f": b"x"},
        (4,),
        "cow",
    )
    assert (raised.error.type, endless.error.kind) == ("ZeroDivisionError", "cpu")
    assert isolet.resume(paused.dump(), {paused.pending[0].id: 5}).value == 5
    with pytest.raises(TypeError, match="limit"):
        isolet.ray.map(["1"], limit=1)


def test_a_worker_keeps_one_engine(connected):
    def engines_made():
        return isolet.ray._engine.cache_info().misses

    counts = isolet.ray.map(["engines_made()"] * 40, tools=[engines_made], batch_size=1, restore="cow")
    assert set(map(value_of, counts)) <= {1, 2}  # the example's, and this one


def test_a_program_that_kills_its_worker_fails_alone(connected):
    tools = {"die": lambda: os._exit(1)}
    before, fatal, after = isolet.ray.map(
        ["1", "die()", "3"], tools=tools, batch_size=3, ray_options={"max_retries": 1}
    )
    assert (before.value, fatal.error.kind, after.value) == (1, "crash", 3)


def test_without_retries_no_program_runs_twice(connected, tmp_path):
    tools = {"die": lambda: os._exit(1), "pay": lambda: os.close(tempfile.mkstemp(dir=tmp_path)[0])}
    paid, fatal = isolet.ray.map(
        ["pay()", "die()"], tools=tools, batch_size=2, ray_options={"max_retries": 0}
    )
    assert (paid.ok, fatal.error.kind, len(list(tmp_path.iterdir()))) == (True, "crash", 1)


def test_no_result_is_lost_or_doubled_when_a_node_dies_halfway(connected, tmp_path):
    [doomed] = connected.worker_nodes
    doomed_id, started, held = doomed.node_id, tmp_path / "started", tmp_path / "held"

    def wait_for(path):
        deadline = time.monotonic() + 200
        while not path.exists() and time.monotonic() < deadline:
            time.sleep(0.05)

    def visit(number):
        """The doomed node hangs in the second half. The other waits for it, so that it has a share of both."""
        node = ray.get_runtime_context().get_node_id()
        if node != doomed_id:
            wait_for(started if number < 100 else held)
        elif number < 100:
            started.touch()
        else:
            held.touch()
            time.sleep(200)
        return node

    def kill():
        wait_for(held)
        connected.remove_node(doomed, allow_graceful=False)

    # The values are too large to travel with a task's reply, so unread ones die with their node too.
    programs = [{"source": "n, visit(n), 'x' * 50_000", "inputs": {"n": n}} for n in range(200)]
    options = {"tools": [visit], "limits": isolet.Limits(wall=300), "batch_size": 5}
    values = []
    with ThreadPoolExecutor() as pool:
        killed = pool.submit(kill)
        for result in isolet.ray.imap(programs, **options):
            values.append(value_of(result))
            if len(values) == 60:
                killed.result()
    assert [number for number, _, _ in values] == list(range(200))
    assert started.exists()
    assert held.exists()
    assert {node for _, node, _ in values[100:]} == {connected.head_node.node_id}

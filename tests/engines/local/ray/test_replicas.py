"""Real Ray, on loopback."""

import os
import subprocess
import sys
import threading
import time
import uuid
from contextlib import contextmanager, suppress

import psutil
import pytest

from evaluator.engines.local.ray import pool
from evaluator.engines.local.ray.cluster import offline_ray
from evaluator.engines.local.ray.dispatch import Lost, dispatch
from evaluator.engines.local.worker import host
from evaluator.errors import EngineError
from tests.support.methods import METHODS
from tests.support.models import kill_once_stored
from tests.support.paths import ROOT, require_vllm
from tests.support.project import Project, assert_refused, cli_json
from tests.support.remote import RemoteScript
from tests.support.waiting import wait_until


def test_dispatch_holds_a_bounded_number_of_results():
    started = []
    results = dispatch(
        range(100), "abc", lambda worker, task, tries: [started.append(task) or task], None, lambda: None
    )
    taken = []
    for result in results:
        time.sleep(0.001)
        assert len(started) - len(taken) <= 6
        taken.append(result)
    assert sorted(taken) == list(range(100))


def test_dispatch_ends_when_no_worker_is_left():
    def fail(*_):
        raise Lost("gone")

    with pytest.raises(EngineError, match="no replica is left"):
        list(dispatch(range(5), "ab", fail, fail, lambda: None))


def test_replicas_that_died_idle_use_up_no_tries():
    def work(worker, task, tries):
        if worker == "dead":
            raise Lost("gone", by_its_task=False)
        time.sleep(0.01)
        yield tries

    def no_room(worker):
        raise EngineError("no room")

    assert list(dispatch(range(3), [*["dead"] * 4, "alive"], work, no_room, lambda: None)) == [1, 1, 1]


@contextmanager
def variables(**values):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setenv(name, value)
        yield


def add_node(cluster, **more):
    name = uuid.uuid4().hex
    with variables(PYTHONPATH=str(ROOT), TEST_NODE=name, **more):
        node = cluster.add_node(num_cpus=1, object_store_memory=100 << 20)
    node.test_name = name
    return node


@pytest.fixture(scope="class")
def cluster(tmp_path_factory):
    """A head that runs no replica, and two nodes."""
    with offline_ray(tmp_path_factory.mktemp("home")):
        from ray.cluster_utils import Cluster

        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        head = {
            "num_cpus": 0,
            "include_dashboard": False,
            "object_store_memory": 100 << 20,
            "_system_config": quick,
        }
        cluster = Cluster(initialize_head=True, head_node_args=head)
        add_node(cluster)
        add_node(cluster)
        yield cluster
        cluster.shutdown()


@pytest.fixture
def remote(project, script, cluster, monkeypatch):
    """The flags for two scripted replicas. Such an engine can go by either name, and this one is always installed."""
    monkeypatch.setitem(host.BACKENDS, "transformers", RemoteScript(project.folder))
    return "--replicas=2", f"--ray-address={cluster.address}", "--set=generation.engine=transformers"


def started_batches(project):
    return [(path.name.split("-")[2], path.read_text()) for path in sorted(project.folder.glob("batch-*"))]


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
class TestOnTwoNodes:
    def test_every_strategy_gives_the_digest_of_one_process(self, project, remote):
        flags = ["--set=generation.batch_size=1", "--set=generation.stop=['2']"]
        flags += (f"--contract={project.write(name, **tables)}" for name, tables in METHODS.items())
        alone, shared = (cli_json("run", *flags, *more) for more in ((), remote))
        for key in ("outputs_digest", "correct", "calls"):
            assert [run[key] for run in shared] == [run[key] for run in alone]
        assert len({process for process, _ in started_batches(project)}) == 2
        assert cli_json("replay", "self_refine", *remote[:2])["differing"] == 0

    def test_continuous_windows_give_the_digest_of_one_process(self, project, remote, monkeypatch):
        require_vllm()  # Only that engine's name goes with continuous batching.
        project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(70)])
        flags = ["--set=generation.batch_size=1", "--set=generation.batching=continuous"]
        flags += (project.write(name, **METHODS[name]) for name in ("majority_vote", "self_refine"))
        alone = cli_json("run", *flags)
        monkeypatch.setitem(host.BACKENDS, "vllm", RemoteScript(project.folder))
        shared = cli_json("run", *flags, *remote[:2])
        for key in ("outputs_digest", "calls", "determinism"):
            assert [run[key] for run in shared] == [run[key] for run in alone]
        assert {"Say 0", "Say 32", "Say 64"} <= {first for _, first in started_batches(project)}

    def test_an_extended_run_has_the_digest_of_a_cold_one(self, project, remote):
        project.write(data={"order": "shuffled"}, generation={"batch_size": 2})
        cli_json("run", project.contract, "--set=data.subset=4", *remote)
        grown = cli_json("extend", "trial", "--set=data.subset=8", *remote[:2])
        assert len(started_batches(project)) == 4
        cold = cli_json("run", project.contract, "--set=data.subset=8", "--out=cold")
        assert grown["outputs_digest"] == cold["outputs_digest"]

    def test_a_race_ends_as_in_one_process(self, project, remote):
        paths = [project.write(name, prompt={"template": f"{name} {{problem}}"}) for name in "ab"]
        alone, shared = (cli_json("race", *paths, "--fresh", *more) for more in ((), remote))
        assert started_batches(project)
        for key in ("verdict", "problems", "difference"):
            assert shared["comparisons"][0][key] == alone["comparisons"][0][key]

    def test_a_replica_that_hangs_gives_its_work_to_another(self, project, remote, monkeypatch):
        expected = project.summary()["outputs_digest"]
        monkeypatch.setattr(pool, "SILENCE_SECONDS", 3)
        (project.folder / "hang").write_text("Say 4")
        result = project.run(*remote)
        assert "a replica hung" in result.stderr, result.stderr
        assert len({process for process, first in started_batches(project) if first == "Say 4"}) == 2
        assert cli_json("report", "trial")["outputs_digest"] == expected

    def test_a_batch_that_kills_its_replicas_is_tried_three_times(self, project, remote):
        (project.folder / "die").write_text("Say 4")
        assert_refused(project.run(*remote), "failed on 3 replicas", status=3)
        assert [first for _, first in started_batches(project)].count("Say 4") == 3
        assert cli_json("report", "trial")["problems"] == 6

    def test_asking_for_more_than_there_is(self, project, remote, cluster, monkeypatch):
        assert_refused(project.run(*remote, "--replicas=3"), "1 CPU each, and Ray has 2", status=3)
        assert_refused(project.run(*remote, "--device=cuda"), "1 GPU each, and Ray has 0", status=3)

        import ray

        ray.init(cluster.address)
        try:
            occupant = ray.remote(num_cpus=1)(type("Occupant", (), {})).remote()
            ray.get(occupant.__ray_ready__.remote())
            monkeypatch.setattr(pool, "PLACEMENT_SECONDS", 2)
            assert_refused(project.run(*remote), "no room for 2 replicas in 2 s", "1 CPU each", status=3)
        finally:
            ray.shutdown()

    def test_an_unlike_node_is_refused(self, project, remote, cluster):
        odd = add_node(cluster, MKL_CBWR="COMPATIBLE")
        try:
            assert_refused(project.run(*remote, "--replicas=3"), "MKL_CBWR", "Unlike replicas", status=3)
        finally:
            cluster.remove_node(odd)

    def test_a_node_is_killed_in_the_middle_of_a_run(self, project, remote, cluster, monkeypatch):
        project.write(generation={"batch_size": 1})
        expected = project.summary()["outputs_digest"]
        victim = next(iter(cluster.worker_nodes))
        (project.folder / "hold").write_text(victim.test_name)

        def kill():
            wait_until((project.folder / "held").exists, "the node to take a batch")
            cluster.remove_node(victim, allow_graceful=False)

        threading.Thread(target=kill, daemon=True).start()
        result = project.run(*remote)
        add_node(cluster)  # for whichever test comes next
        assert "its batch will be done again" in result.stderr, result.stderr
        assert len(started_batches(project)) == 11
        assert cli_json("report", "trial")["outputs_digest"] == expected
        assert len(cli_json("runs")) == 2


def test_bad_requests_are_refused_before_ray_starts(project, script):
    assert_refused(project.run("--replicas=0"), "--replicas")
    assert_refused(project.run("--ray-address=nonsense"), "HOST:PORT")
    assert_refused(project.run("--tensor-parallel=2"), "1 attention heads")


@pytest.mark.model
def test_one_process_resumes_two_killed_vllm_replicas_to_its_own_digest(tmp_path, qwen3, forked_workers):
    require_vllm()
    project = Project(tmp_path, qwen3)
    project.problems([{"id": n, "problem": f"Say {n}", "answer": n} for n in range(128)])
    sampling = {"max_new_tokens": 8, "do_sample": True, "samples": 2, "stop": ["e "]}
    project.write(
        model={"dtype": "bfloat16"}, generation=sampling | {"batch_size": 1, "batching": "continuous"}
    )
    expected = cli_json("run", "--contract", project.contract, "--out", "alone")["outputs_digest"]
    one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
    command = ["run", "--contract", project.contract]

    session = kill_once_stored(1, [*command, "--replicas=2"], project.out, env=one_thread)
    stored = cli_json("report", "trial")["problems"]
    assert 0 < stored < 128

    engines, agents = [], []
    for process in psutil.process_iter(["name"]):
        with suppress(OSError):
            if os.getsid(process.pid) == session:
                (agents if process.info["name"].endswith("Agent") else engines).append(process)
    for agent in agents:  # These two of Ray's would wait a minute for their head.
        with suppress(psutil.NoSuchProcess):
            agent.kill()
    _, left = psutil.wait_procs(engines, timeout=10)
    assert [process for process in left if process.status() != "zombie"] == []

    finish = [sys.executable, "-m", "evaluator", *command]
    assert (
        "Resuming"
        in subprocess.run(finish, env=one_thread, capture_output=True, text=True, check=True).stderr
    )
    assert cli_json("report", project.only_run())["outputs_digest"] == expected

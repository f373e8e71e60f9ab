"""Real Dask workers in folders of their own, and a real PostgreSQL, all on loopback."""

import csv
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import command_envs  # noqa: F401
import optuna
import pytest
from optuna.trial import TrialState

distributed = pytest.importorskip("distributed", reason="needs the 'cluster' extra")

FRAGILE = "--env Fragile-v0 --gym-packages toy_envs -n 600 --n-evaluations 2 --eval-episodes 2"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def cluster(tmp_path_factory):
    """A scheduler's address, and two workers. The first to meet ``Fragile``'s switch is killed in mid-run."""
    root, port, processes = tmp_path_factory.mktemp("cluster"), free_port(), []
    address, switch = f"tcp://127.0.0.1:{port}", root / "switch"
    worker = ["worker", address, "--nthreads", "1", "--no-nanny"]
    switch.touch()
    try:
        for index, arguments in enumerate([["scheduler", "--port", str(port)], worker, worker]):
            (root / str(index)).mkdir()
            local_only = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local_only]
            environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[1:3]))}
            processes.append(subprocess.Popen(command, cwd=root / str(index), env=environment, stderr=subprocess.DEVNULL))
        with distributed.Client(address, timeout=90, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=90)
        yield f"--scheduler {address} --env-kwargs trouble:die switch:{switch}"
        assert sorted(str(process.poll()) for process in processes) == ["-9", "None", "None"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture
def postgresql():
    found = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not found:
        pytest.skip("needs PostgreSQL's initdb")
    programs, port = Path(found).parent, free_port()
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            subprocess.run(
                [programs / program, "-D", "data", *arguments], cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL
            )

        call("initdb", "--auth=trust", "--username=tester", "--no-sync")
        call("pg_ctl", "start", "-l", "log", "-o", f"-p {port} -h 127.0.0.1 -k {folder} -F")
        yield f"postgresql+psycopg://tester:secret@127.0.0.1:{port}/postgres"
        call("pg_ctl", "stop", "-m", "immediate")


def test_compare_gives_the_same_returns_as_locally(cli, cluster):
    def returns(folder):
        rows = csv.DictReader(Path(folder, "results.csv").read_text().splitlines())
        return [(row["algo"], row["seed"], row["mean_return"]) for row in rows]

    line = f"compare {FRAGILE} --algos reinforce a2c --seeds 2"
    cli(f"{line} -f remote --keep-models {cluster} on_seed:1")
    cli(f"{line} -f local")
    assert len(returns("remote")) == 8
    assert returns("remote") == returns("local")
    assert len(list(Path("remote/models").rglob("*.zip"))) == 4


def test_tune_keeps_its_study_in_postgresql(cli, postgresql, cluster):
    cli(f"tune {FRAGILE} --algos reinforce --n-trials 4 --seeds 1 -f out --storage {postgresql} {cluster} on_seed:1000001")
    trials = optuna.load_study(study_name="reinforce-Fragile-v0", storage=postgresql).trials
    assert [(trial.state, len(trial.intermediate_values)) for trial in trials] == [(TrialState.COMPLETE, 2)] * 4
    assert len({trial.params["learning_rate"] for trial in trials}) == 4
    assert Path("out/reinforce.yml").exists()
    assert "secret" not in Path("out/experiment.json").read_text()


def test_the_password_is_in_no_file_and_no_output(cli, postgresql):
    train = f"train --algo reinforce --env CartPole-v1 -n 10 --storage {postgresql}"
    outputs = [
        cli(f"{train} -optimize --n-trials 1"),
        cli(f"{train} -optimize --n-trials 1 --study-name mine"),
        cli(f"{train} --trial-id 0 --study-name mine"),
        cli(f"{train}_absent -optimize", status=1),
    ]
    assert "secret" not in f"{outputs} {optuna.load_study(study_name='mine', storage=postgresql).user_attrs}"
    assert [path for path in Path().rglob("*.*") if path.is_file() and b"secret" in path.read_bytes()] == []


def test_no_connection_is_held_while_a_trial_trains(cli, postgresql):
    psycopg, counts = pytest.importorskip("psycopg"), []

    def count_and_drop_connections():
        while not Path("started").exists():
            time.sleep(0.02)
        with psycopg.connect(postgresql.replace("+psycopg", ""), autocommit=True) as connection:
            others = "from pg_stat_activity where backend_type = 'client backend' and pid <> pg_backend_pid()"
            counts.append(connection.execute(f"select count(pg_terminate_backend(pid)) {others}").fetchone()[0])
        Path("hold").unlink()

    Path("hold").touch()
    threading.Thread(target=count_and_drop_connections, daemon=True).start()
    cli(f"tune --env Gated-v0 --algos reinforce -n 10 --n-trials 2 --seeds 1 --n-evaluations 1 -f out --storage {postgresql}")
    assert counts == [0]

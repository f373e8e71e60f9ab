"""The one Optuna driver, through both of its commands."""

import multiprocessing
import os
import shlex
import signal
import time
from pathlib import Path

import command_envs  # noqa: F401
import optuna
import pytest

from sb3_reinforce import REINFORCE
from sb3_reinforce.cli import main
from sb3_reinforce.zoo import optuna_private, owners
from sb3_reinforce.zoo.storage import open_storage

NAME = "reinforce-Gated-v0"
SMALL = "--env Gated-v0 -n 10 --n-evaluations 1 --eval-episodes 1"
TUNE = f"tune --algos reinforce {SMALL} --n-finalists 1 --seeds 1 --storage sqlite:///study.db -f out --n-trials"
OPTIMIZE = f"train --algo reinforce {SMALL} -optimize --study-name {NAME} --storage sqlite:///study.db --max-total-trials"
either_command = pytest.mark.parametrize("line", [TUNE, OPTIMIZE], ids=["tune", "optimize"])


@pytest.fixture(autouse=True)
def no_picture(monkeypatch):
    monkeypatch.setattr("sb3_reinforce.experiments.plots.search", lambda _: b"")


def study():
    return optuna.load_study(study_name=NAME, storage=open_storage("sqlite:///study.db"))


def states():
    return [trial.state.name for trial in study().trials]


def start(line):
    """A command in another process, once it has got stuck in a trial."""

    def command():
        signal.signal(signal.SIGINT, signal.default_int_handler)
        os._exit(main(shlex.split(line)))

    Path("hold").touch()
    Path("started").unlink(missing_ok=True)
    process = multiprocessing.get_context("fork").Process(target=command)
    process.start()
    while not Path("started").exists():
        assert process.is_alive()
        time.sleep(0.02)
    return process


@either_command
def test_two_commands_share_the_work(cli, line):
    first = start(f"{line} 3")
    second = start(f"{line} 3".replace("-f out", "-f other"))
    assert states() == ["RUNNING", "RUNNING"]
    Path("hold").unlink()
    for process in (first, second):
        process.join()
        assert process.exitcode == 0
    assert states() == ["COMPLETE"] * 3


@either_command
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_the_trial_of_a_dead_command_is_done_again(cli, line, how):
    process = start(f"{line} 2")
    drawn = study().trials[0].params
    os.kill(process.pid, how)
    process.join()
    Path("hold").unlink()
    cli(f"{line} 2")
    assert states() == ["COMPLETE"] * 2
    assert study().trials[0].params == drawn


@pytest.mark.parametrize(("silent_for", "expected"), [(100, "RUNNING"), (1000, "COMPLETE")])
def test_a_trial_on_another_machine_is_dead_once_it_is_silent(cli, silent_for, expected):
    cli(f"{OPTIMIZE} 1")
    owner = owners.this_process() | {"host": "elsewhere", "beat": time.time() - silent_for}
    optuna_private.set_system_attr(study(), study().ask().number, "owner", owner)
    cli(f"{OPTIMIZE} 2")
    assert states() == ["COMPLETE", expected]


@either_command
@pytest.mark.parametrize("message", ["licence expired", "the price is NaN"])
def test_an_envs_error_is_a_failure_that_is_shown_and_made_up_for(cli, line, message):
    Path("broken").write_text(message)
    assert f"rial 0 failed: ValueError: {message}" in cli(f"{line} 1", status=1).err
    Path("broken").unlink()
    cli(f"{line} 1")
    assert states() == ["FAIL", "COMPLETE"]


def test_weights_that_blow_up_prune_the_trial(cli):
    line = "train --algo a2c --env Pendulum-v1 -n 50 -optimize --n-trials 1 -params learning_rate:1e30 n_steps:5 n_envs:1"
    assert "was pruned" in cli(line, status=1).err


def test_each_trial_goes_on_from_a_given_model(cli):
    cli("train --algo reinforce --env Gated-v0 -n 1 -params policy_kwargs:'dict(net_arch=[3])'")
    cli(f"{OPTIMIZE} 1 -i logs/reinforce/Gated-v0_1/Gated-v0.zip --optimization-log-path trials -params baseline:None")
    best = REINFORCE.load("trials/trial_0/best_model.zip")
    assert (best.policy.net_arch, best.baseline, best.learning_rate) == ([3], None, study().trials[0].params["learning_rate"])


def test_a_trial_may_start_processes(cli):
    cli(f"{OPTIMIZE} 1 --n-jobs 2 --vec-env subproc".replace("--env Gated-v0", "--env FrozenLake-v1"))
    assert states() == ["COMPLETE"]


def test_two_envs_do_not_share_a_study(cli):
    assert "is of Gated-v0" in cli(f"{OPTIMIZE} 1 --env FrozenLake-v1", status=1).err
    assert states() == ["COMPLETE"]

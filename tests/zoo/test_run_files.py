"""What ``train`` leaves on disk: a folder of its own, whole files, no password, and all that ``enjoy`` needs."""

import errno
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3 import A2C
from stable_baselines3.common.vec_env import VecNormalize

from sb3_reinforce.support.passwords import without_password
from sb3_reinforce.zoo import tuned_model
from sb3_reinforce.zoo.saving import save_model

BOTH = "--algo reinforce --env CartPole-v1"
RUN = Path("logs/reinforce/CartPole-v1_1")


def test_commands_that_start_together_get_a_folder_each(cli, monkeypatch):
    monkeypatch.setattr("sb3_reinforce.zoo.saving.get_latest_run_id", lambda *_: 0)  # what each of them sees
    for _ in range(3):
        cli(f"train {BOTH} -n 1")
    assert len(list(Path("logs").rglob("*.zip"))) == 3


def test_each_env_that_is_named_is_trained(cli):
    cli(f"train {BOTH} --env FrozenLake-v1 -n 1 -f 'a [b]?'")
    assert sorted(path.name for path in Path().rglob("*.zip")) == ["CartPole-v1.zip", "FrozenLake-v1.zip"]
    assert "Loading" in cli(f"enjoy {BOTH} --no-render -n 1 -f 'a [b]?'").out


@pytest.mark.parametrize("broken", [A2C, VecNormalize])
def test_a_failed_save_leaves_the_old_model_with_its_statistics(tmp_path, monkeypatch, broken):
    def write_half(_, path):
        Path(path).write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    model, paths = tuned_model("a2c", "CartPole-v1", normalize=True), (tmp_path / "model.zip", tmp_path / "statistics.pkl")
    save_model(model, *paths)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(broken, "save", write_half)
    with pytest.raises(OSError, match="No space"):
        save_model(model.learn(10), *paths)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_the_checkpoint_of_a_killed_run_has_its_statistics(cli):
    cli(f"train {BOTH} -n 300 --save-freq 300 -params normalize:True")
    for last in (RUN / "CartPole-v1.zip", RUN / "CartPole-v1/vecnormalize.pkl"):
        last.unlink()
    cli(f"enjoy {BOTH} --load-checkpoint 300 --no-render -n 1")
    cli(f"train {BOTH} -n 1 -params n_steps:1 -i {RUN}/rl_model_300_steps.zip")
    assert pickle.loads(Path("logs/reinforce/CartPole-v1_2/CartPole-v1/vecnormalize.pkl").read_bytes()).obs_rms.count > 300


@pytest.mark.parametrize(
    "flags",
    [
        "-conf mine.py",
        "-params frame_stack:None vec_env_wrapper:None env_kwargs:None",
        "-params 'learning_rate:lambda p: p / 99'",
    ],
)
def test_what_trains_can_be_replayed(cli, flags):
    Path("mine.py").write_text("hyperparams = {'default': dict(learning_rate=lambda progress: 1e-3 * progress)}")
    cli(f"train {BOTH} -n 1 {flags}")
    assert "Episode Reward" in cli(f"enjoy {BOTH} --no-render -n 501").out


def test_what_cannot_be_replayed_is_refused_at_the_start(cli):
    Path("mine.py").write_text(
        "import gymnasium\nclass W(gymnasium.Wrapper): ...\nhyperparams = {'default': {'env_wrapper': W}}"
    )
    assert "env_wrapper cannot be stored" in cli(f"train {BOTH} -n 1 -conf mine.py", status=1).err
    pytest.importorskip("ale_py")
    Path("mine.yml").write_text("atari: {vec_env: native}")
    line = "train --algo reinforce --env ALE/Breakout-v5 -n 1 -conf mine.yml --seed 3000000000"
    assert "leave vec_env out" in cli(line, status=1).err
    assert list(Path("logs").glob("*/*")) == []


def test_train_says_when_it_cuts_an_evaluation(cli, monkeypatch):
    monkeypatch.setattr("sb3_reinforce.zoo.manager.Manager.max_eval_steps", 30)
    out = cli("train --algo a2c --env Walk-v0 --gym-packages command_envs -n 10 --eval-freq 10 --seed 4294967295").out
    assert "5 evaluation episode(s) were cut at 30 steps" in out
    assert np.load("logs/a2c/Walk-v0_1/evaluations.npz")["results"].tolist() == [[30] * 5]


@pytest.mark.parametrize("algo", ["ppo_mask", "reinforce"])
@pytest.mark.parametrize("in_observation", [False, True])
def test_a_masked_model_is_always_given_its_masks(cli, algo, in_observation):
    env = f"--env Masked-v0 --gym-packages command_envs --env-kwargs in_observation:{in_observation}"
    assert "episode_reward=5.00" in cli(f"train --algo {algo} {env} -n 64 --eval-freq 50 -params n_steps:64").out
    assert "Episode Reward: 5.00" in cli(f"enjoy --algo {algo} {env} --no-render -n 50 --load-best").out
    cli(f"record_video --algo {algo} {env} -n 10 -o films")
    assert len(list(Path("films").glob("*.mp4"))) == 1
    cli(f"tune --algos {algo} {env} -n 10 --n-trials 1 --seeds 1 --n-evaluations 1 -f out")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("postgresql+psycopg://me:s3cret@host:5432/db", "postgresql+psycopg://me:***@host:5432/db"),
        ("--storage=mysql://me:s3@c/r:et@host/db", "--storage=mysql://me:***@host/db"),
        (
            "postgresql://me@host:5432/db?password=s3cret&sslmode=require",
            "postgresql://me@host:5432/db?password=***&sslmode=require",
        ),
        ("postgresql://host:5432/db?password=s3@cret", "postgresql://host:5432/db?password=***"),
        ("postgresql://me@host:5432/db", "postgresql://me@host:5432/db"),
        ("sqlite:///C:/me@home/study.db", "sqlite:///C:/me@home/study.db"),
    ],
)
def test_a_password_is_starred(url, shown):
    assert without_password(url) == shown


@pytest.mark.parametrize(
    ("flags", "missing", "named"),
    [("--track", "wandb", "pip install wandb"), ("-optimize --sampler auto", "optunahub", "pip install optunahub")],
)
def test_a_missing_package_is_named(cli, monkeypatch, flags, missing, named):
    monkeypatch.setitem(sys.modules, missing, None)
    [line] = cli(f"train {BOTH} -n 1 {flags}", status=1).err.splitlines()
    assert named in line


@pytest.mark.parametrize("command", [f"train {BOTH}", f"enjoy {BOTH}", "compare --env CartPole-v1 --algos ppo -n 1 -f out"])
def test_an_absent_device_is_named(cli, command):
    [line] = cli(f"{command} --device xla", status=1).err.splitlines()
    assert "no xla device" in line


def test_workers_and_memory_from_the_commands(cli):
    cli("train --algo reinforce --env CartPole-v1 -n 400 --eval-freq 300 -params workers:2 policy:MlpLstmPolicy")
    assert len(Path("logs/reinforce/CartPole-v1_1/0.monitor.csv").read_text().splitlines()) > 5
    assert "Episode Reward" in cli("enjoy --algo reinforce --env CartPole-v1 --no-render -n 600").out
    cli("compare --env CartPole-v1 --algos reinforce:workers=1 -n 300 --seeds 1 --n-evaluations 1 -f out")
    assert len(Path("out/results.csv").read_text().splitlines()) == 2


@pytest.mark.parametrize("env_id", ["FrozenLake-v1", "FrozenLake8x8-v1", "CliffWalking-v1", "Blackjack-v1", "Taxi-v4"])
@pytest.mark.filterwarnings("ignore:An episode reached")
def test_the_toy_text_entries_train(env_id):
    assert tuned_model("reinforce", env_id).learn(1).batch.rewards.size >= 200

"""The zoo's scripts, through our command."""

import subprocess
import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
import optuna
import pytest
from rl_zoo3 import ALGOS
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize

from sb3_reinforce import REINFORCE, NaturalREINFORCE
from sb3_reinforce.zoo import hyperparams_file, register
from sb3_reinforce.zoo.registration import OUR_ALGOS
from sb3_reinforce.zoo.storage import open_storage
from sb3_reinforce.zoo.typed_text import read_yaml

register()

CARTPOLE = "--algo reinforce --env CartPole-v1"
TRAIN = f"train {CARTPOLE} -n 300 --seed 0"
FRAGILE = "--env Fragile-v0 --gym-packages toy_envs --env-kwargs"
RUN = "logs/reinforce/CartPole-v1_1"


def trained():
    return REINFORCE.load(f"{RUN}/CartPole-v1.zip")


@pytest.mark.parametrize("algo", OUR_ALGOS)
def test_train_search_and_enjoy(cli, algo):
    both = f"--algo {algo} --env CartPole-v1"
    cli(f"train {both} -n 300")
    assert "Best trial" in cli(f"train {both} -n 300 -optimize --n-trials 2").out
    assert "Episode Reward" in cli(f"enjoy {both} --no-render -n 501").out
    assert len(list(Path("logs", algo).glob("report_*.csv"))) == 1


def test_the_command_trains_the_same_model_as_python(cli):
    cli(TRAIN.replace("CartPole-v1", "MountainCarContinuous-v0"))
    ours = REINFORCE.load("logs/reinforce/MountainCarContinuous-v0_1/MountainCarContinuous-v0.zip")
    by_hand = REINFORCE("MlpPolicy", "MountainCarContinuous-v0", seed=0).learn(300)
    np.testing.assert_array_equal(ours.policy.parameters_to_vector(), by_hand.policy.parameters_to_vector())


def test_ppo_runs_with_the_zoos_settings(cli):
    cli("train --algo ppo --env CartPole-v1 -n 200")
    model = PPO.load("logs/ppo/CartPole-v1_1/CartPole-v1.zip")
    assert (model.n_envs, model.n_steps, model.clip_range(0.5)) == (8, 32, 0.1)


def test_tensorboard_rendering_videos_and_plots(cli):
    cli(f"{TRAIN} -tb board --eval-freq 100 -P")
    cli(f"enjoy {CARTPOLE} -n 3")
    cli(f"record_video {CARTPOLE} -n 3")
    cli("plot_train -a reinforce -e CartPole-v1 -f logs -w 2")
    all_plots = "all_plots -a reinforce -e CartPole -f logs --no-display -o table"
    assert "CartPole" in cli(all_plots).out
    assert "two or more" in cli("plot_from_file -i table.pkl", status=1).err
    cli(f"{TRAIN} --eval-freq 100")
    cli(all_plots)
    assert "CartPole" in cli("plot_from_file -i table.pkl").out
    assert list(Path("board").rglob("events.*"))
    assert list(Path(RUN).rglob("*.mp4"))


def test_a_missing_extra_is_named(cli, monkeypatch):
    monkeypatch.setattr("stable_baselines3.common.utils.SummaryWriter", None)
    assert "'tensorboard' extra" in cli(f"{TRAIN} -tb board", status=1).err


def test_params_are_read_as_meant(cli):
    pairs = "baseline:mean learning_rate:lin_0.001 n_steps:2**5 normalize_advantage:false policy_kwargs:'dict(net_arch=[5])'"
    cli(f"{TRAIN} -params {pairs}")
    model = trained()
    assert (model.baseline, model.n_steps, model.normalize_advantage, model.policy.net_arch) == ("mean", 32, False, [5])
    assert model.lr_schedule(0.5) == pytest.approx(0.0005)


def test_target_kl_may_be_a_schedule(cli):
    cli("train --algo natural_reinforce --env CartPole-v1 -n 300 -params target_kl:lin_0.05")
    assert NaturalREINFORCE.load("logs/natural_reinforce/CartPole-v1_1/CartPole-v1.zip").target_kl(0.5) == pytest.approx(0.025)


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("-params baselin:mean", "baselin"),
        ("-params baseline:average", "average"),
        ("-params policy:MlpPolcy", "MlpPolcy"),
        ("-params policy_kwargs:'dict(net_arc=[5])'", "net_arc"),
        ("-params baseline:leave_one_out n_episodes:1", "n_episodes"),
        ("-params gamma=0.9", "gamma=0.9"),
        (f"-i {RUN}/CartPole-v1.zip -params n_episode:3", "n_episode"),
        (f"-i {RUN}/CartPole-v1.zip -params n_episodes:-5", "n_episodes"),
        ("--algo ppo -params gamma:high", "high"),
        ("--env CartPol-v1", "CartPol-v1"),
        ("-conf absent.yml", "absent.yml"),
        ("--trial-id 0", "--storage"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_run(cli, flags, named):
    cli(f"{TRAIN} -n 1")
    error = cli(f"{TRAIN} {flags}", status=1).err
    assert named in error
    assert error.count("\n") == 1
    assert list(Path("logs").glob("*/*")) == [Path(RUN)]


def test_trial_0_is_loaded_and_vecnormalize_has_its_gamma(cli, monkeypatch):
    def build_and_note(self, venv, **kwargs):
        Path("gamma").write_text(str(kwargs.get("gamma")))
        build(self, venv, **kwargs)

    build = VecNormalize.__init__
    monkeypatch.setattr(VecNormalize, "__init__", build_and_note)
    study = "--storage study.log --study-name mine -params normalize:True --eval-freq -1"
    cli(f"{TRAIN} -optimize --n-trials 1 {study}")
    in_trial = float(Path("gamma").read_text())
    cli(f"{TRAIN} --trial-id 0 {study}")
    params = optuna.load_study(study_name="mine", storage=open_storage("study.log")).trials[0].params
    assert trained().learning_rate == params["learning_rate"]
    assert (
        in_trial
        == float(Path("gamma").read_text())
        == trained().gamma
        == (1 if params["undiscounted"] else 1 - params["one_minus_gamma"])
    )


def test_searches_with_one_seed_try_distinct_trials_in_processes_too(cli):
    for jobs in (1, 1, 2):
        cli(f"{TRAIN} -optimize --n-trials 2 --n-jobs {jobs} --storage study.log --study-name mine")
    trials = optuna.load_study(study_name="mine", storage=open_storage("study.log")).trials
    assert len({trial.params["learning_rate"] for trial in trials if trial.value}) == 6


def test_every_trial_pruned(cli):
    Path("switch").touch()
    line = f"train --algo reinforce {FRAGILE} trouble:nan -n 900 -optimize --n-trials 2 -params n_steps:50"
    assert "Every one of the 2 trials was pruned" in cli(line, status=1).err


@pytest.mark.parametrize("algo", OUR_ALGOS)
@pytest.mark.parametrize(("env_id", "n_actions", "n_envs"), [("CartPole-v1", 0, 1), ("Pendulum-v1", 1, 100)])
def test_the_search_space_has_each_baseline_and_gamma_1_and_builds_models(algo, env_id, n_actions, n_envs):
    study, env = optuna.create_study(sampler=optuna.samplers.RandomSampler(0)), make_vec_env(env_id, n_envs)
    models = [
        ALGOS[algo]("MlpPolicy", env, **HYPERPARAMS_SAMPLER[algo](study.ask(), n_actions, n_envs, {})) for _ in range(15)
    ]
    assert {model.baseline for model in models} == {"value", "leave_one_out", "mean"}
    assert min(model.gamma for model in models) < 0.99 < max(model.gamma for model in models) == 1


@pytest.mark.parametrize(
    ("algo", "entry"), [(algo, entry) for algo in OUR_ALGOS for entry in read_yaml(hyperparams_file(algo))]
)
def test_every_entry_builds_a_model(cli, monkeypatch, algo, entry):
    env_id = {"default": "MountainCar-v0", "atari": "BreakoutNoFrameskip-v4"}.get(entry, entry)
    try:
        gym.make(env_id)
    except gym.error.Error as error:
        pytest.skip(str(error))
    monkeypatch.setattr(ALGOS[algo], "learn", lambda *_, **__: None)
    assert f"entry {entry} of" in cli(f"train --algo {algo} --env {env_id} --eval-freq -1").out
    assert ALGOS[algo].load(f"logs/{algo}/{env_id}_1/{env_id}.zip").action_space == gym.make(env_id).action_space


def test_an_atari_env_trains_from_a_file_without_an_atari_entry(cli):
    pytest.importorskip("ale_py")
    Path("mine.yml").write_text("default:\n  policy: CnnPolicy\n  max_episode_steps: 3\n  n_episodes: 1\n")
    cli("train --algo reinforce --env PongNoFrameskip-v4 -n 1 -conf mine.yml --eval-freq -1")
    assert REINFORCE.load("logs/reinforce/PongNoFrameskip-v4_1/PongNoFrameskip-v4.zip").num_timesteps == 3


@pytest.mark.parametrize("algo", OUR_ALGOS)
def test_ctrl_c_leaves_a_model_that_goes_on(cli, algo):
    line = f"train --algo {algo} {FRAGILE} trouble:interrupt -params n_steps:50 -n 1000"
    Path("switch").touch()
    cli(line)
    Path("switch").unlink()
    cli(f"{line} -i logs/{algo}/Fragile-v0_1/Fragile-v0.zip")
    stopped, continued = (ALGOS[algo].load(f"logs/{algo}/Fragile-v0_{run}/Fragile-v0.zip") for run in (1, 2))
    assert stopped.num_timesteps == 299
    assert 0 < stopped._n_updates < continued._n_updates


def test_each_saved_model_is_replayed_with_its_own_statistics(cli, monkeypatch):
    cli(f"{TRAIN} -n 1000 --eval-freq 600 --save-freq 700 -params normalize:True")
    counts, attach = [], VecNormalize.set_venv
    monkeypatch.setattr(
        VecNormalize, "set_venv", lambda self, venv: counts.append(int(self.obs_rms.count)) or attach(self, venv)
    )
    for flag in ("--load-best", "--load-checkpoint 700", ""):
        cli(f"enjoy {CARTPOLE} --no-render -n 1 {flag}")
    cli(f"{TRAIN} -n 1 -i {RUN}/best_model.zip --eval-freq -1")
    assert counts == [601, 701, trained().num_timesteps + 1, 601]


@pytest.mark.parametrize("kind", ["native", "envpool"])
def test_train_on_a_vector_env(cli, kind):
    if kind == "envpool":
        pytest.importorskip("envpool")
    cli(f"{TRAIN} --eval-freq 200 -params vec_env:{kind} n_envs:8")
    assert trained().n_envs == 8
    assert len(Path(RUN, "0.monitor.csv").read_text().splitlines()) > 9
    assert "Episode Reward" in cli(f"enjoy {CARTPOLE} --no-render -n 501").out


def test_the_stock_script_finds_us_through_custom_envs(tmp_path):
    (tmp_path / "custom_envs.py").write_text("import sb3_reinforce.zoo; sb3_reinforce.zoo.register()")
    command = [sys.executable, "-m", "rl_zoo3.train", *TRAIN.split()[1:], "-conf", hyperparams_file("reinforce")]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert REINFORCE.load(tmp_path / RUN / "CartPole-v1.zip").num_timesteps >= 300

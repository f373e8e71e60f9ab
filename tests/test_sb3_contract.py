"""What SB3's users rely on: callbacks, schedules, logs, seeds, saving and loading."""

import io
import json
import subprocess
import sys
import threading
import zipfile
from copy import deepcopy
from pathlib import Path

import cloudpickle
import gymnasium as gym
import numpy as np
import pytest
import torch as th
from helpers import Greedy, Hook, weights
from stable_baselines3.common import base_class
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback, StopTrainingOnMaxEpisodes
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from toy_envs import Scripted

from sb3_reinforce import REINFORCE


def step_size_name(algorithm):
    return "learning_rate" if algorithm is REINFORCE else "target_kl"


def test_the_one_liner_solves_cartpole(algorithm):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0).learn()
    assert isinstance(model, OnPolicyAlgorithm)
    assert isinstance(model.policy, ActorCriticPolicy)
    assert evaluate_policy(model, make_vec_env("CartPole-v1", 5, seed=9), 5)[0] >= 475


def test_a_linear_schedule_never_goes_negative(algorithm):
    progress = []
    model = algorithm(
        "MlpPolicy",
        Scripted([[1] * 8]),
        n_episodes=1,
        **{step_size_name(algorithm): lambda left: progress.append(left) or left / 100},
    )
    assert model.learn(20).num_timesteps == 24
    assert progress[-3:] == pytest.approx([0.6, 0.2, 0])


def test_callbacks_see_each_vector_step(algorithm):
    def check(hook):
        seen = hook.locals
        assert seen["self"] is model
        assert hook.num_timesteps == 3 * hook.n_calls
        assert {len(seen[key]) for key in ["new_obs", "actions", "clipped_actions", "rewards", "dones", "infos"]} == {3}
        np.testing.assert_array_equal(seen["new_obs"], hook.training_env.buf_obs[None])
        np.testing.assert_array_equal(seen["clipped_actions"], seen["actions"].clip(-2, 2))
        np.testing.assert_array_equal(seen["clipped_actions"], hook.training_env.actions)

    model, hook = algorithm("MlpPolicy", make_vec_env("Pendulum-v1", 3), n_episodes=3), Hook(check)
    assert model.learn(700, hook).num_timesteps == 3 * hook.n_calls == 1200


def test_sb3s_own_callbacks(algorithm, tmp_path):
    evaluation = EvalCallback(Monitor(gym.make("CartPole-v1")), eval_freq=50, n_eval_episodes=1, best_model_save_path=tmp_path)
    stop = StopTrainingOnMaxEpisodes(12)
    model = algorithm("MlpPolicy", "CartPole-v1", n_steps=40, seed=0)
    model.learn(10_000, [evaluation, CheckpointCallback(77, tmp_path), stop], progress_bar=True)
    assert stop.n_episodes == 12
    assert evaluation.best_mean_reward > 0
    in_mid_episode = algorithm.load(tmp_path / "rl_model_77_steps", make_vec_env("CartPole-v1", 2))
    assert in_mid_episode.learn(1, reset_num_timesteps=False).num_timesteps > 77
    assert algorithm.load(tmp_path / "best_model").predict(np.zeros(4))[0] in (0, 1)


def test_metrics_reach_tensorboard(algorithm, tmp_path):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    algorithm("MlpPolicy", "Pendulum-v1", n_episodes=1, tensorboard_log=tmp_path).learn(400)
    tags = events.EventAccumulator(str(tmp_path / f"{algorithm.__name__}_1")).Reload().Tags()["scalars"]
    assert {
        f"train/{name}" for name in ["entropy", "grad_norm", "explained_variance", "std", step_size_name(algorithm)]
    } <= set(tags)
    assert {"rollout/ep_rew_mean", "rollout/episodes_per_batch", "rollout/unused_fraction"} <= set(tags)


@pytest.mark.parametrize("n_envs", [1, 3])
def test_the_same_seed_gives_the_same_weights_in_one_run_or_in_pieces(algorithm, n_envs):
    def fresh(seed):
        return algorithm("MlpPolicy", make_vec_env("CartPole-v1", n_envs), n_steps=40, seed=seed, **steady)

    steady = {step_size_name(algorithm): 0.01, "ent_coef": 0.01}  # the defaults wind down at the end of each call
    whole, pieces = fresh(5).learn(800), fresh(5)
    while pieces.num_timesteps < 800:
        pieces.learn(1, reset_num_timesteps=False)
    np.testing.assert_array_equal(weights(pieces), weights(whole))
    assert not np.array_equal(weights(fresh(6).learn(800)), weights(whole))


@pytest.mark.parametrize("baseline", ["value", "mean", None])
@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_a_loaded_model_goes_on_exactly_as_the_saved_one(algorithm, baseline, env_id, tmp_path):
    original = algorithm("MlpPolicy", env_id, baseline=baseline, n_steps=60, seed=0).learn(400)
    original.save(tmp_path / "model")
    loaded = algorithm.load(tmp_path / "model", env_id)
    for model in (original, loaded):
        model.set_env(gym.make(env_id))
        model.set_random_seed(1)
        model.learn(400, reset_num_timesteps=False)
    th.testing.assert_close(loaded.policy.state_dict(), original.policy.state_dict(), rtol=0, atol=0)


def test_a_model_file_holds_no_episodes_and_none_of_our_modules(algorithm):
    sizes = []
    for n_steps in (20, 3000):
        file = io.BytesIO()
        algorithm("MlpPolicy", "CartPole-v1", n_steps=n_steps, stats_window_size=1).learn(1).save(file)
        sizes.append(len(file.getvalue()))
    assert sizes[1] - sizes[0] < 500
    data = json.loads(zipfile.ZipFile(file).read("data"))
    pickled = {key for key, value in data.items() if isinstance(value, dict) and ":serialized:" in value}
    assert pickled == {"observation_space", "action_space", "ep_info_buffer", "ep_success_buffer"}
    assert b"sb3_reinforce" not in file.getvalue()


def test_loading_with_other_arguments(algorithm, tmp_path):
    algorithm("MlpPolicy", "CartPole-v1", n_steps=20).learn(1).save(tmp_path / "model")
    for bad in [{"n_episodes": -5}, {"n_episode": 5}, {"baseline": "average"}, {"normalize_observations": False}]:
        with pytest.raises(ValueError, match=next(iter(bad))):
            algorithm.load(tmp_path / "model", **bad)
    with pytest.raises(ValueError, match="env is missing"):
        algorithm.load(tmp_path / "model", learning_rate=0.0).learn(1)
    changed = algorithm.load(tmp_path / "model", "CartPole-v1", baseline="leave_one_out", n_episodes=7, n_steps=0)
    assert len(changed.learn(1).batch.lengths) == 7


def test_a_model_loads_only_as_its_own_class(algorithm, tmp_path):
    from sb3_reinforce import NaturalREINFORCE

    algorithm("MlpPolicy", "CartPole-v1").save(tmp_path / "model")
    with pytest.raises(ValueError, match=f"use {algorithm.__name__}.load"):
        (NaturalREINFORCE if algorithm is REINFORCE else REINFORCE).load(tmp_path / "model")


@pytest.mark.parametrize("how", ["deepcopy", "policy file", "torch.export", "onnx"])
def test_the_policy_travels_with_its_observation_statistics(algorithm, how, tmp_path):
    model = algorithm("MlpPolicy", "Pendulum-v1", n_episodes=1, seed=0).learn(400)
    observation = th.tensor([[0.6, 0.8, 3.0]])
    if how == "deepcopy":
        actions = deepcopy(model.policy)(observation, deterministic=True)[0].detach()
    elif how == "policy file":
        model.policy.save(tmp_path / "policy")
        actions = type(model.policy).load(tmp_path / "policy").predict(observation.numpy(), deterministic=True)[0]
    elif how == "torch.export":
        actions = th.export.export(Greedy(model.policy), (th.zeros(1, 3),)).module()(observation)[0].detach()
    else:
        runtime = pytest.importorskip("onnxruntime")
        th.onnx.export(Greedy(model.policy).eval(), (th.zeros(1, 3),), tmp_path / "policy.onnx", input_names=["input"])
        actions = runtime.InferenceSession(tmp_path / "policy.onnx").run(None, {"input": observation.numpy()})[0]
    np.testing.assert_allclose(actions, model.predict(observation.numpy(), deterministic=True)[0], atol=1e-5)


def test_a_small_network_is_updated_on_one_thread_and_the_setting_comes_back(algorithm):
    model, during = algorithm("MlpPolicy", "CartPole-v1", n_steps=20), []
    model.policy.action_net.bias.register_hook(lambda _: during.append(th.get_num_threads()))
    th.set_num_threads(2)
    try:
        model.learn(1)
        assert (set(during), th.get_num_threads()) == ({1}, 2)
    finally:
        th.set_num_threads(1)


def test_auto_keeps_only_a_small_network_off_the_accelerator(algorithm, monkeypatch):
    monkeypatch.setattr(base_class, "get_device", lambda _: th.device("meta"))
    assert algorithm("MlpPolicy", "CartPole-v1").device.type == "cpu"
    assert algorithm("MlpPolicy", "CartPole-v1", baseline=None, device="meta").policy.device.type == "meta"
    assert algorithm("MlpPolicy", "CartPole-v1", baseline=None, policy_kwargs={"net_arch": [512, 512]}).device.type == "meta"


def test_importing_brings_neither_the_zoo_nor_plotting():
    program = "import sys, stable_baselines3; old = set(sys.modules); import sb3_reinforce; print(*set(sys.modules) - old)"
    new = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout.split()
    assert "sb3_reinforce" in new
    assert not {"rl_zoo3", "matplotlib", "seaborn", "optuna", "scipy", "pandas"} & set(new)


@pytest.mark.parametrize("trouble", ["full disk", "ctrl-c", "unpicklable"])
def test_a_failed_save_leaves_the_old_file_whole(algorithm, trouble, tmp_path, monkeypatch):
    def write_half(path, content):
        write_bytes(path, content[:1000])
        raise OSError(28, "No space left on device") if trouble == "full disk" else KeyboardInterrupt

    model, write_bytes = algorithm("MlpPolicy", "CartPole-v1"), Path.write_bytes
    model.save(tmp_path / "model")
    old = (tmp_path / "model.zip").read_bytes()
    monkeypatch.setattr(Path, "write_bytes", write_half)
    if trouble == "unpicklable":
        model.lock = threading.Lock()
    with pytest.raises((OSError, KeyboardInterrupt, TypeError)):
        model.learn(1).save(tmp_path / "model")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"model.zip": old}


def test_parameters_are_as_a2cs(algorithm):
    model = algorithm("MlpPolicy", "Pendulum-v1", n_episodes=1).learn(1)
    parameters = model.get_parameters()
    assert parameters.keys() == {"policy", "policy.optimizer"}
    assert all(value.is_floating_point() for value in parameters["policy"].values())
    for key in parameters["policy"]:
        lacking = {name: value for name, value in parameters["policy"].items() if name != key}
        with pytest.raises(RuntimeError, match=f"Missing key.*{key}"):
            model.set_parameters(parameters | {"policy": lacking})


def test_an_assigned_policys_critic_learns(algorithm):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0).learn(1)
    model.policy = ActorCriticPolicy(model.observation_space, model.action_space, lambda _: 1e-3)
    before = deepcopy(model.policy)
    model.learn(1000)
    assert not th.equal(model.policy.value_net.weight, before.value_net.weight)
    assert not th.equal(model.policy.action_net.weight, before.action_net.weight)


@pytest.mark.parametrize("read", [lambda hook: hook.model.rollout_buffer, lambda hook: hook.locals["rollout_buffer"]])
def test_a_callback_that_reads_the_rollout_buffer_is_told_of_the_batch(algorithm, read):
    with pytest.raises(AttributeError, match=r"model\.batch"):
        algorithm("MlpPolicy", "CartPole-v1").learn(1, Hook(lambda hook: read(hook).rewards))


def test_a_trained_model_can_be_sent_to_another_process(algorithm):
    model = algorithm("MlpPolicy", "CartPole-v1", seed=0).learn(1)
    sent = cloudpickle.loads(cloudpickle.dumps(model))
    np.testing.assert_array_equal(weights(sent), weights(model))
    assert sent.learn(1, reset_num_timesteps=False).num_timesteps > model.num_timesteps

"""One run: its budget, its clock and its evaluations."""

import numpy as np
import pytest
import torch as th
from rl_zoo3 import ALGOS
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback

from sb3_reinforce.experiments.contenders import resolve
from sb3_reinforce.experiments.protocol import Protocol
from sb3_reinforce.experiments.runs import run
from sb3_reinforce.zoo import register
from sb3_reinforce.zoo.evaluation import Scores, evaluate

register()


@pytest.fixture
def clock(monkeypatch):
    """A clock that moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr("time.perf_counter", lambda: now[0])
    return now


def on_evaluation(monkeypatch, function):
    monkeypatch.setattr("sb3_reinforce.experiments.runs.evaluate", function)


@pytest.mark.parametrize(("budget", "n_updates"), [(100, 0), (128, 1), (200, 1)])
def test_a_run_stops_at_the_budget_with_the_updates_due_by_then(monkeypatch, budget, n_updates):
    updates = []
    monkeypatch.setattr(PPO, "train", lambda self: updates.append(self.num_timesteps))
    on_evaluation(monkeypatch, lambda model, *_: updates.append(model.num_timesteps) or Scores([0]))
    result = run(Protocol("CartPole-v1", budget, 1, 1), resolve("ppo:n_envs=1,n_steps=128", "CartPole-v1"), 0)
    assert result.timesteps == [budget]
    assert updates[:-1] == [128] * n_updates
    assert updates[-1] <= budget + 1


def test_evaluation_has_the_models_statistics_and_stops_the_clock(monkeypatch, clock):
    def slowly(model, env, *rest):
        scores = evaluate(model, env, *rest)
        np.testing.assert_array_equal(env.obs_rms.mean, model.get_vec_normalize_env().obs_rms.mean)
        assert not env.training
        clock[0] += 1000
        return scores

    on_evaluation(monkeypatch, slowly)
    assert run(Protocol("CartPole-v1", 100, 2, 1), resolve("reinforce:normalize=true", "CartPole-v1"), 0).seconds == [0, 0]


def test_evaluation_does_not_change_training():
    contender = resolve("reinforce", "CartPole-v1")
    assert len({run(Protocol("CartPole-v1", 1200, points, 3), contender, 0).returns[-1] for points in (1, 4)}) == 1


@pytest.mark.parametrize(
    "overrides",
    [
        "reinforce:defaults,n_steps=20",
        "ppo:defaults,n_steps=20,batch_size=20,n_epochs=1",
        "dqn:defaults,learning_starts=0",
        "ars:defaults,n_delta=1",
    ],
)
def test_under_a_budget_of_time_schedules_follow_the_clock(monkeypatch, clock, overrides):
    contender, rates = resolve(f"{overrides},learning_rate=lin_1e-3", "CartPole-v1"), []

    class Tick(BaseCallback):
        def _on_step(self):
            clock[0] += 1 / 64
            return True

        def _on_rollout_start(self):
            rates.append((clock[0], self.model.lr_schedule(self.model._current_progress_remaining)))

    learn = ALGOS[contender.algo].learn
    monkeypatch.setattr(ALGOS[contender.algo], "learn", lambda self, n, calls, **kw: learn(self, n, [Tick(), *calls], **kw))
    result = run(Protocol("CartPole-v1", None, 2, 1, seconds=4), contender, 0)
    assert (result.seconds, result.timesteps) == ([2, 4], [128, 256])
    assert len(rates) > 2
    for seconds, rate in rates:
        assert rate == pytest.approx(1e-3 * (1 - seconds / 4))


def test_an_update_that_ends_after_a_point_does_not_count_there(monkeypatch, clock):
    def update(model):
        clock[0] += 3
        th.nn.init.constant_(model.policy.action_net.bias, clock[0])

    monkeypatch.setattr(PPO, "train", update)
    on_evaluation(monkeypatch, lambda model, *_: Scores([model.policy.action_net.bias[0].item()]))
    result = run(Protocol("CartPole-v1", None, 4, 1, seconds=8), resolve("ppo:defaults,n_steps=64", "CartPole-v1"), 0)
    assert result.returns == [0, 3, 3, 6]


@pytest.mark.parametrize(("length", "score", "n_cut"), [(12_000, 12_000, 0), (None, 13_000, 1)])
def test_a_long_episode_is_scored_whole_and_an_endless_one_is_cut(length, score, n_cut):
    protocol = Protocol("Walk-v0", 10, 1, 1, {"length": length}, ["command_envs"], max_eval_steps=13_000)
    protocol.check()
    result = run(protocol, resolve("reinforce", "Walk-v0"), 0)
    assert (result.returns, result.n_cut) == ([score], n_cut)


@pytest.mark.parametrize("seed", [0, 2**31 - 1, 2**32 + 5])
def test_envs_get_seeds_that_ale_takes(seed):
    protocol = Protocol("Walk-v0", 10, 1, 2, {"length": 3}, ["command_envs"])
    protocol.check()
    assert run(protocol, resolve("reinforce:n_envs=4", "Walk-v0"), seed).returns == [3]


@pytest.mark.parametrize("repeats", [1, 2, 3])
@pytest.mark.parametrize("algo", ["reinforce", "a2c"])
def test_repeating_actions_buys_no_steps(monkeypatch, algo, repeats):
    played = []
    on_evaluation(monkeypatch, lambda model, *_: played.append(sum(model.env.get_attr("total_steps"))) or Scores([0]))
    wrapper = {"gymnasium.wrappers.RepeatAction": {"num_repeats": repeats}}
    result = run(Protocol("MountainCar-v0", 180, 3, 1), resolve(f"{algo}:defaults,env_wrapper={wrapper}", "MountainCar-v0"), 0)
    assert result.timesteps == [60, 120, 180]
    np.testing.assert_allclose(played, result.timesteps, atol=repeats)

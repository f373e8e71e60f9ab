import command_envs  # noqa: F401
import pytest
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.env_util import make_atari_env, make_vec_env

from sb3_reinforce.zoo import tuned_model
from sb3_reinforce.zoo.evaluation import evaluate


class Fires:
    """Stands in for a model on Atari."""

    def predict(self, observations, *_):
        return [1] * len(observations), None

    def get_vec_normalize_env(self):
        return None


def test_each_atari_evaluation_plays_new_and_whole_games():
    pytest.importorskip("ale_py")
    env = make_atari_env("BreakoutNoFrameskip-v4", 2, seed=0)
    scores = []
    for _ in range(2):
        env.seed(0)
        scores.append(evaluate(Fires(), env, 2, True, None))
        for _ in range(20):  # into the next games
            env.step([2, 2])
    assert scores[0] == scores[1]
    assert min(scores[0].lengths) > 400  # frames: one life lasts about 100


def test_an_episode_that_a_wrapper_ends_is_scored():
    env = make_vec_env("Walk-v0", seed=0, wrapper_class=TimeLimit, wrapper_kwargs={"max_episode_steps": 7})
    scores = evaluate(tuned_model("a2c", "Walk-v0"), env, 2, True, None)
    assert (scores.returns, scores.n_cut) == ([7, 7], 0)


def test_a_recurrent_state_is_carried_and_reset(monkeypatch):
    model, seen = tuned_model("ppo_lstm", "Walk-v0", n_steps=8, batch_size=8), []
    predict = model.predict
    monkeypatch.setattr(model, "predict", lambda *given: seen.append((given[1] is None, given[2][0])) or predict(*given))
    evaluate(model, make_vec_env("Walk-v0", seed=0, env_kwargs={"length": 2}), 2, True, None)
    assert seen == [(True, True), (False, False), (False, True), (False, False)]

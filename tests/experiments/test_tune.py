from pathlib import Path

import numpy as np
import optuna
import pytest
import yaml
from optuna.trial import TrialState
from rl_zoo3 import ALGOS

from sb3_reinforce.experiments import tune
from sb3_reinforce.zoo import tuned_model
from sb3_reinforce.zoo.evaluation import Scores

SMALL = "-n 400 --n-evaluations 2 --eval-episodes 2 --n-finalists 1 --seeds 1 -f out"
FRAGILE = f"tune --env Fragile-v0 --gym-packages toy_envs --algos reinforce --n-trials 3 {SMALL} --env-kwargs"


def trials(name="reinforce-CartPole-v1"):
    return optuna.load_study(study_name=name, storage="sqlite:///out/study.db").trials


def test_more_trials_add_distinct_ones_and_compare_takes_the_winner(cli):
    line = f"tune --env CartPole-v1 --algos reinforce:n_critic_updates=3 {SMALL} --workers 2"
    cli(f"{line} --n-trials 3")
    first = trials()
    out = cli(f"{line} --n-trials 10").out
    assert trials()[:3] == first
    assert len({trial.params["learning_rate"] for trial in trials()}) == 10
    assert {trial.user_attrs["settings"]["n_critic_updates"] for trial in trials()} == {3}
    assert all(trial.intermediate_values for trial in trials())
    assert (out.count("winner"), out.count("shipped")) == (1, 1)
    assert Path("out/search.png").read_bytes().startswith(b"\x89PNG")
    assert "n_timesteps" in cli(f"{line} -n 500", status=1).err
    assert "algo" in cli(line.replace(":n_critic_updates=3", ""), status=1).err
    assert "out/reinforce.yml" in cli("compare --env CartPole-v1 --algos reinforce --tuned out --seeds 1 -n 20 -f after").out


def test_the_winner_is_chosen_on_fresh_seeds(tmp_path):
    found = tune(
        "CartPole-v1", ["reinforce"], 600, tmp_path, n_trials=3, n_finalists=2, seeds=2, n_evaluations=1, eval_episodes=2
    )
    finals = found.finals["reinforce"]
    scores = [np.mean([run.returns[-1] for run in runs]) for runs in finals]
    assert len(scores) == 3
    assert scores == sorted(scores, reverse=True)
    assert {tuple(run.seed for run in runs) for runs in finals} == {(2_000_000, 2_000_001)}
    written = yaml.safe_load((tmp_path / "reinforce.yml").read_text())["CartPole-v1"]
    assert written == finals[0][0].contender.settings | {"n_timesteps": 600}


@pytest.mark.parametrize("algo", ["reinforce", "natural_reinforce", "ppo", "a2c", "trpo", "td3"])
def test_training_from_the_file_builds_the_model_of_the_trial(cli, monkeypatch, algo):
    scores = iter(range(100))  # the trial's final comes last, and wins
    monkeypatch.setattr("sb3_reinforce.experiments.runs.evaluate", lambda *_: Scores([next(scores)]))
    found = tune(
        "Pendulum-v1",
        [f"{algo}:normalize=true"],
        20,
        "out",
        n_trials=1,
        seeds=1,
        n_evaluations=1,
        eval_episodes=1,
        env_kwargs={"g": 3.0},
    )
    settings = found.studies[algo].trials[0].user_attrs["settings"]
    in_trial = tuned_model(algo, "Pendulum-v1", seed=7, device="cpu", env_kwargs={"g": 3.0}, **settings)

    built = []
    monkeypatch.setattr(ALGOS[algo], "learn", lambda self, *_, **__: built.append(self))
    cli(f"train --algo {algo} --env Pendulum-v1 -conf out/{algo}.yml --seed 7 --verbose 0 --device cpu")

    def described(model):
        plain = {key: value for key, value in vars(model).items() if isinstance(value, int | float | str | dict)}
        return plain, str(model.policy), model.lr_schedule(0.5), model.env.gamma, model.env.get_attr("g")

    assert described(built[0]) == described(in_trial)
    assert built[0].gamma == built[0].env.gamma == settings["gamma"]
    np.testing.assert_array_equal(built[0].policy.parameters_to_vector(), in_trial.policy.parameters_to_vector())


def test_a_poor_trial_is_pruned(cli, monkeypatch):
    scores = iter(range(100, 0, -1))
    monkeypatch.setattr("sb3_reinforce.experiments.runs.evaluate", lambda *_: Scores([next(scores)]))
    cli(f"tune --env CartPole-v1 --algos reinforce {SMALL} --n-trials 5")
    assert [trial.state for trial in trials()] == [TrialState.COMPLETE] * 4 + [TrialState.PRUNED]
    assert list(trials()[4].intermediate_values) == [200]


@pytest.mark.parametrize(("trouble", "n_in_study"), [("raise", 4), ("die", 3)])
def test_a_failed_trial_is_reported_and_made_up_for(cli, trouble, n_in_study):
    Path("switch").touch()
    line = f"{FRAGILE} trouble:{trouble} on_seed:1000001"
    assert "trial 1 failed" in cli(line, status=1).err
    assert Path("out/reinforce.yml").exists()
    cli(line)
    states = [trial.state for trial in trials("reinforce-Fragile-v0")]
    assert (len(states), states.count(TrialState.COMPLETE)) == (n_in_study, 3)


def test_every_trial_pruned(cli):
    Path("switch").touch()
    error = cli(f"{FRAGILE} trouble:nan --n-evaluations 1".replace("reinforce", "reinforce:n_steps=50"), status=1).err
    assert "Every trial of reinforce was pruned" in error
    assert "reward" in error


@pytest.mark.parametrize(("flags", "named"), [("--algos crossq", "crossq"), ("--scheduler tcp://127.0.0.1:1", "storage")])
def test_a_mistake_gets_one_line_before_any_work(cli, flags, named):
    assert named in cli(f"tune --env CartPole-v1 --algos ppo {SMALL} {flags}", status=1).err
    assert not Path("out").exists()


def test_finalists_are_ranked_on_the_same_seeds(tmp_path):
    small = {"n_finalists": 3, "n_evaluations": 1, "eval_episodes": 1}
    tune("CartPole-v1", ["reinforce"], 50, tmp_path, n_trials=1, seeds=3, **small)
    finals = tune("CartPole-v1", ["reinforce"], 50, tmp_path, n_trials=3, seeds=1, **small).finals["reinforce"]
    assert [[run.seed for run in runs] for runs in finals] == [[2_000_000]] * 4
    scores = [runs[0].returns[-1] for runs in finals]
    assert scores == sorted(scores, reverse=True)


def test_several_envs_under_a_budget_of_time_in_a_folder_of_any_name(cli):
    folder = "why?a%20b {c}#é"
    envs = "--env CartPole-v1 --env FrozenLake-v1"
    cli(f"tune {envs} --algos reinforce --seconds 0.05 --n-trials 1 --seeds 1 --n-evaluations 2 -f '{folder}'")
    assert [path.name for path in Path().iterdir()] == [folder]
    assert Path(folder, "study.db").exists()
    written = yaml.safe_load(Path(folder, "reinforce.yml").read_text())
    assert list(written) == ["CartPole-v1", "FrozenLake-v1"]
    assert all(0 < entry["n_timesteps"] < 10**6 for entry in written.values())


def test_tuned_settings_that_repeat_actions_train_for_the_same_steps(tmp_path):
    label = "reinforce:env_wrapper={'gymnasium.wrappers.RepeatAction': {'num_repeats': 3}}"
    tune("CartPole-v1", [label], 300, tmp_path, n_trials=1, n_finalists=1, seeds=1, n_evaluations=1, eval_episodes=1)
    assert yaml.safe_load((tmp_path / "reinforce.yml").read_text())["CartPole-v1"]["n_timesteps"] == 100

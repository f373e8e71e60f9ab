"""What a release stored must open whole in every later one. Never regenerate ``stored/``: add a folder for a new format."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import weights

STORED = Path(__file__).parent / "stored" / "format_1"


def test_a_stored_model_gives_its_actions_and_goes_on(algorithm):
    expected = json.loads((STORED / "actions.json").read_text())
    model = algorithm.load(STORED / f"{algorithm.__name__}.zip", "Pendulum-v1")
    actions, _ = model.predict(np.float32(expected["observations"]), deterministic=True)
    np.testing.assert_allclose(actions, expected[algorithm.__name__], rtol=1e-4, atol=1e-6)
    assert model.vf_learning_rate(0.5) == pytest.approx(0.005)
    assert model.baseline_estimator.optimizer.state

    before = weights(model)
    model.learn(400, reset_num_timesteps=False)
    assert model.num_timesteps == 2400
    assert np.abs(weights(model) - before).max() > 0


def test_a_stored_comparison_is_reported_again_and_takes_more_seeds(cli):
    shutil.copytree(STORED / "comparison", "out")
    line = "compare --env Bandit-v0 --gym-packages toy_envs --algos reinforce reinforce:baseline=mean -n 400 --n-evaluations 2"
    stored = Path("out/results.csv").read_text()
    Path("out/results.csv").unlink()
    cli(f"{line} --seeds 2 -f out")
    assert Path("out/results.csv").read_text() == stored
    cli(f"{line} --seeds 3 -f out")
    assert set(Path("out/results.csv").read_text().splitlines()) > set(stored.splitlines())


def test_a_stored_search_keeps_its_trials_and_takes_more(cli):
    from sb3_reinforce.experiments import tune

    shutil.copytree(STORED / "search", "out")
    settings = {"n_finalists": 1, "seeds": 1, "n_evaluations": 2, "gym_packages": ["toy_envs"]}
    before = tune("Bandit-v0", ["reinforce"], 400, "out", n_trials=2, **settings).studies["reinforce"].trials
    assert Path("out/reinforce.yml").read_text() == (STORED / "search" / "reinforce.yml").read_text()
    after = tune("Bandit-v0", ["reinforce"], 400, "out", n_trials=3, **settings).studies["reinforce"].trials
    assert (after[:2], len(after)) == (before, 3)


@pytest.mark.parametrize(
    ("stored", "command"),
    [
        ("comparison", "compare --algos reinforce reinforce:baseline=mean --seeds 3"),
        ("search", "tune --algos reinforce --n-trials 3 --n-finalists 1 --seeds 2"),
    ],
)
def test_a_folder_keeps_its_settings_when_an_upgrade_changes_the_shipped_entry(cli, monkeypatch, stored, command):
    shutil.copytree(STORED / stored, "out")
    Path("upgraded.yml").write_text("Bandit-v0:\n  policy: MlpPolicy\n  max_episode_steps: 77\n")
    monkeypatch.setattr("sb3_reinforce.experiments.contenders.hyperparams_file", lambda _: Path("upgraded.yml"))
    output = cli(f"{command} --env Bandit-v0 --gym-packages toy_envs -n 400 --n-evaluations 2 -f out")
    assert "keeps its earlier ones" in output.err
    runs = [json.loads(path.read_text()) for path in Path("out/runs").iterdir()]
    assert len(runs) > len(list((STORED / stored / "runs").iterdir()))
    assert not any("max_episode_steps" in run["contender"]["settings"] for run in runs)

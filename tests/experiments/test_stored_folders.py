"""The folders that a release stored must open whole in every later one. Never regenerate them."""

import json
import shutil
from pathlib import Path

import pytest

from sb3_reinforce.experiments import tune

STORED = Path(__file__).parents[1] / "stored" / "format_1"
FORMAT_2 = STORED.with_name("folder_format_2")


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
    monkeypatch.setattr("sb3_reinforce.zoo.settings.hyperparams_file", lambda _: Path("upgraded.yml"))
    output = cli(f"{command} --env Bandit-v0 --gym-packages toy_envs -n 400 --n-evaluations 2 -f out")
    assert "keeps its earlier ones" in output.err
    runs = [json.loads(path.read_text()) for path in Path("out/runs").iterdir()]
    assert len(runs) > len(list((STORED / stored / "runs").iterdir()))
    assert not any("max_episode_steps" in run["contender"]["settings"] for run in runs)


def test_a_format_1_comparison_takes_another_env_and_keeps_its_limit(cli):
    shutil.copytree(STORED / "comparison", "out")
    line = (
        "compare --gym-packages toy_envs --algos reinforce reinforce:baseline=mean -n 400 --n-evaluations 2 --seeds 1 -f out"
    )
    for _ in range(2):
        cli(f"{line} --env FrozenLake-v1 Bandit-v0")
    assert Path("out/results.csv").read_text().endswith((STORED / "comparison/results.csv").read_text().partition("\n")[2])
    assert json.loads(Path("out/experiment.json").read_text())["max_eval_steps"] == 10_000


def test_a_format_2_comparison_is_reported_again(cli):
    shutil.copytree(FORMAT_2 / "comparison", "out", ignore=shutil.ignore_patterns("results.csv"))
    line = "compare --env CartPole-v1 FrozenLake-v1 --algos reinforce a2c:defaults"
    cli(f"{line} --seconds 0.1 --n-evaluations 2 --seeds 1 -f out")
    assert Path("out/results.csv").read_text() == (FORMAT_2 / "comparison/results.csv").read_text()


def test_a_format_2_search_has_the_same_winner(cli):
    shutil.copytree(FORMAT_2 / "search", "out", ignore=shutil.ignore_patterns("*.yml"))
    cli("tune --env CartPole-v1 --algos reinforce -n 400 --n-evaluations 2 --n-trials 2 --n-finalists 1 --seeds 1 -f out")
    assert Path("out/reinforce.yml").read_text() == (FORMAT_2 / "search/reinforce.yml").read_text()

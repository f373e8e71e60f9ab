import csv
import errno
import html
import importlib
import io
import math
import os
import shlex
import subprocess
import sys
from pathlib import Path

import command_envs  # noqa: F401
import gymnasium as gym
import pytest
from filelock import FileLock

from sb3_reinforce.experiments import compare
from sb3_reinforce.experiments.contenders import Contender, parse_label, resolve
from sb3_reinforce.experiments.runs import Run
from sb3_reinforce.experiments.statistics import summarize
from sb3_reinforce.experiments.tables import results_csv
from sb3_reinforce.zoo import register

register()

SMALL = "-n 600 --n-evaluations 2 --eval-episodes 2 -f out"
CARTPOLE = f"compare --env CartPole-v1 {SMALL}"
FRAGILE = f"compare --env Fragile-v0 --gym-packages toy_envs --algos reinforce --seeds 3 {SMALL} --env-kwargs on_seed:1"


def rows(folder="out"):
    with Path(folder, "results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def returns(folder="out"):
    return [(row["algo"], row["seed"], row["timesteps"], row["mean_return"]) for row in rows(folder)]


def files(folder="out"):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock"}


def test_all_get_the_same_seeds_and_points_and_the_page_repeats_it(cli):
    labels = ["ppo:n_epochs=1", "reinforce:returns=total,baseline=None", "dqn", "natural_reinforce:vec_env=native,n_envs=4"]
    out = cli(f"{CARTPOLE} --algos {' '.join(labels)} --seeds 2 --workers 2 --target 1e4").out
    assert [row[:3] for row in returns()] == [
        (label, seed, steps) for label in labels for seed in "01" for steps in ("300", "600")
    ]
    assert {row["simulator"] for row in rows()} == {"gymnasium", "native"}
    for text in ["P(beats the last)", "too few seeds", "0 of 2", "not reached", "entry CartPole-v1 of rl_zoo3's dqn.yml"]:
        assert text in out
    assert Path("out/curves.png").read_bytes().startswith(b"\x89PNG")

    command = html.unescape(Path("out/report.html").read_text().split('id="command">')[1].split("<")[0])
    cli(shlex.join([*shlex.split(command)[1:], "-f", "again"]))
    assert returns("again") == returns()


def test_the_python_function(tmp_path):
    found = compare(
        "Bandit-v0",
        ["reinforce", "reinforce:learning_rate=0"],
        2000,
        tmp_path,
        seeds=3,
        n_evaluations=2,
        gym_packages=["toy_envs"],
    )
    summary = found.summaries["reinforce"]
    assert (summary.final_return, summary.interval, summary.n_reached, summary.steps_to_target) == (2, (2, 2), 3, 1000)
    assert (found.reference, found.target, found.failures) == ("reinforce:learning_rate=0", 2, [])


def test_more_seeds_and_algorithms_add_and_other_settings_are_refused(cli):
    Path("mine.yml").write_text("default:\n  gamma: 0.9\n")
    line = f"{CARTPOLE} --algos reinforce:conf=mine.yml"
    cli(f"{line} --seeds 1")
    first = rows()
    cli(f"{line} reinforce --seeds 2")
    assert rows()[:2] == first
    assert len(rows()) == 8
    before = files()
    for flags, named in [("reinforce -n 700", "n_timesteps"), ("", "reinforce too")]:
        assert named in cli(f"{line} {flags}", status=1).err
    assert "env CartPole-v1 too" in cli(line.replace("CartPole", "Acrobot"), status=1).err
    assert "command" in cli(f"tune --env CartPole-v1 --algos reinforce {SMALL}", status=1).err
    with FileLock("out/.lock"):
        assert "Another command" in cli(f"{line} reinforce", status=1).err
    Path("mine.yml").write_text("default:\n  gamma: 0.8\n")
    assert "gamma 0.9, not 0.8" in cli(f"{line} reinforce", status=1).err
    assert files() == before


def test_a_strangers_results_are_not_overwritten(cli):
    Path("out").mkdir()
    Path("out/results.csv").write_text("mine")
    assert "results.csv" in cli(f"{CARTPOLE} --algos reinforce", status=1).err
    assert Path("out/results.csv").read_text() == "mine"


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ("--algos reinforc", "reinforc"),
        ("--algos ppo:gama=1", "gama"),
        ("--algos reinforce:baseline=avg", "avg"),
        ("--algos reinforce:baseline", "key=value"),
        ("--algos reinforce reinforce", "different"),
        ("--algos ppo --env CartPol-v1", "CartPol-v1"),
        ("--algos ppo --gym-packages absent_module", "absent_module"),
        ("--algos ppo --env-kwargs gravty:3", "gravty"),
        ("--algos ppo --seeds 0", "seeds"),
        ("--algos ppo --tuned nowhere", "nowhere"),
        ("""--algos 'reinforce:policy_kwargs=open("made","w")'""", "only literals"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, flags, named):
    error = cli(f"{CARTPOLE} {flags}", status=1).err
    assert named in error
    assert error.count("\n") == 1
    assert not list(Path().iterdir())


def test_overrides_may_hold_brackets_and_commas():
    _, overrides = parse_label("ppo:policy_kwargs=dict(net_arch=[8,8],activation_fn=nn.ReLU),gamma=9e-1,use_sde=false")
    assert overrides == {"policy_kwargs": "dict(net_arch=[8,8],activation_fn=nn.ReLU)", "gamma": 0.9, "use_sde": False}


def test_a_peer_takes_the_newest_earlier_entry_and_says_so():
    contender = resolve("ppo", "Hopper-v5")
    assert contender.settings["gamma"] == 0.999
    assert "Hopper-v4" in contender.source


@pytest.mark.parametrize("trouble", ["raise", "die"])
def test_one_failed_run_sinks_no_other_and_is_done_next_time(cli, trouble):
    Path("switch").touch()
    assert "seed 1, failed" in cli(f"{FRAGILE} trouble:{trouble} --workers 2", status=1).err
    finished = rows()
    assert {row["seed"] for row in finished} == {"0", "2"}
    Path("switch").unlink(missing_ok=True)
    cli(f"{FRAGILE} trouble:{trouble}")
    assert [row for row in rows() if row["seed"] != "1"] == finished
    assert len(rows()) == 6


def test_ctrl_c_loses_only_the_run_in_progress(cli):
    line = f"{FRAGILE} trouble:ctrl-c"
    Path("switch").touch()
    stopped = subprocess.run(
        [sys.executable, "-m", "sb3_reinforce", *line.split()],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, Path(__file__).parents[1:3]))},
        start_new_session=True,
        capture_output=True,
        text=True,
    )
    assert stopped.returncode == 130
    assert "Traceback" not in stopped.stderr
    kept = files("out/runs")
    assert len(kept) == 1
    Path("switch").unlink()
    cli(line)
    assert kept.items() < files("out/runs").items()


@pytest.mark.parametrize("seeds", [1, 2], ids=["in the report", "in a run"])
def test_a_full_disk_leaves_finished_results_whole(cli, monkeypatch, seeds):
    def write_half(path, data):
        write(path, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    cli(f"{CARTPOLE} --algos reinforce --seeds 1")
    before, write = files(), Path.write_bytes
    monkeypatch.setattr(Path, "write_bytes", write_half)
    assert "No space left" in cli(f"{CARTPOLE} --algos reinforce --seeds {seeds}", status=1).err
    assert files() == before


def runs_ending_at(*finals, label="a"):
    return [
        Run(Contender(label, "ppo", {}, ""), seed, [10, 20], [1.0, 2.0], [0.0, final], env="-1-v0")
        for seed, final in enumerate(finals)
    ]


def test_statistics():
    summary = summarize(runs_ending_at(0, 4, 6, 100), runs_ending_at(4, 5), target=4)
    assert (summary.final_return, summary.beats_reference) == (5, 4.5 / 8)
    assert (summary.n_reached, summary.steps_to_target, summary.seconds_to_target) == (3, 20, 2)
    assert 0 <= summary.interval[0] < 5 < summary.interval[1] <= 100
    assert summarize(runs_ending_at(0, 0, 9), [], target=4).steps_to_target == math.inf
    assert summarize(runs_ending_at(1, 2), [], target=None).interval is None


def test_names_stay_text_in_the_csv():
    _, row, _ = csv.reader(io.StringIO(results_csv(runs_ending_at(-3, label='=a,"b"'))))
    assert row[:2] == ["'-1-v0", '\'=a,"b"']


def test_envs_add_to_a_folder_and_get_a_summary(cli):
    line = f"{CARTPOLE} --algos reinforce reinforce:learning_rate=0 --seeds 1 -n 40"
    assert "All" not in cli(line).out
    first = rows()
    out = cli(f"{line} --env FrozenLake-v1 --target 20 1").out
    assert rows()[:4] == first
    assert [row["env"] for row in rows()] == ["CartPole-v1"] * 4 + ["FrozenLake-v1"] * 4
    for text in ["Reached 20", "Reached 1 ", "All 2 envs", "Normalised score (IQM)", "counts as 0"]:
        assert text in out
    assert Path("out/profile.png").read_bytes().startswith(b"\x89PNG")
    gym.register("Tuples-v0", gym.spec("Blackjack-v1").entry_point)  # no algorithm takes its Tuple
    broken = cli(f"{line} --env FrozenLake-v1 Tuples-v0", status=1)
    assert broken.out.partition("The 2 envs with results")[2] == out.partition("All 2 envs")[2]


def test_a_budget_of_seconds(tmp_path):
    found = compare(["CartPole-v1"], ["a2c:defaults"], None, tmp_path, seconds=0.1, seeds=1, n_evaluations=2, eval_episodes=1)
    [result] = found.by_env["CartPole-v1"].runs["a2c:defaults"]
    assert result.seconds == [0.05, 0.1]
    assert "--seconds 0.1" in (tmp_path / "report.html").read_text()
    with pytest.raises(ValueError, match=r"seconds 0\.1, not 0\.2"):
        compare("CartPole-v1", ["a2c:defaults"], None, tmp_path, seconds=0.2, n_evaluations=2, eval_episodes=1)


@pytest.mark.parametrize(
    ("label", "env_id", "settings"),
    [
        ("ppo:defaults", "CartPole-v1", {"policy": "MlpPolicy"}),
        ("ppo:gamma=0.9,defaults", "CartPole-v1", {"policy": "MlpPolicy", "gamma": 0.9}),
        ("ppo_lstm:defaults", "SeesDict-v0", {"policy": "MultiInputLstmPolicy"}),
        ("reinforce", "SeesDict-v0", {"policy": "MultiInputPolicy"}),
        ("reinforce", "SeesImage-v0", {"policy": "CnnPolicy"}),
        ("reinforce:policy=MlpPolicy", "SeesImage-v0", {"policy": "MlpPolicy"}),
    ],
)
def test_defaults_have_only_the_policy_that_the_space_asks_for(label, env_id, settings):

    assert resolve(label, env_id).settings == settings


def test_a_cut_episode_is_told(cli):
    out = cli(f"compare --env Walk-v0 --gym-packages command_envs --algos a2c {SMALL} -n 10 --seeds 1 --max-eval-steps 50").out
    for text in (out, Path("out/report.html").read_text()):
        assert "4 evaluation episode(s) were cut at 50 steps" in text


def test_one_table_never_ranks_different_envs(cli):
    Path("mine.yml").write_text("default:\n  env_kwargs: {sutton_barto_reward: true}\n")
    line = f"{CARTPOLE} -n 20 --seeds 1 --algos reinforce:conf=mine.yml"
    assert "different envs" in cli(f"{line} a2c", status=1).err
    cli(f"{line} a2c:conf=mine.yml")
    assert max(float(row["mean_return"]) for row in rows()) <= 0


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("reward * 1", "reward * 9", "code of my_env was edited"),
        ("steps=5", "steps=6", "time limit was 5 and is 6"),
        ("Discrete(2)", "Discrete(1)", "action space was Discrete(2) and is Discrete(1)"),
        ("FACTOR = 1", "FACTOR = 2", "code of my_physics was edited"),
        ("# a comment", "# another comment", None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*Overriding environment")
def test_a_changed_env_is_refused(cli, monkeypatch, old, new, named):
    source = """FACTOR = 1
---
import gymnasium as gym  # a comment
from my_physics import FACTOR
class Mine(gym.RewardWrapper):
    def reward(self, reward): return reward * 1
def make():
    env = Mine(gym.make("CartPole-v1").unwrapped)
    env.action_space = gym.spaces.Discrete(2)
    return env
gym.register("Mine-v0", make, max_episode_steps=5)
"""
    line = f"compare --env Mine-v0 --gym-packages my_env --algos reinforce {SMALL} -n 10 --seeds 1"
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr("sb3_reinforce.experiments.comparison.write_outputs", lambda *_: None)
    for text, status in [(source, 0), (source.replace(old, new), 1 if named else 0)]:
        for name, code in zip(["my_physics", "my_env"], text.split("---"), strict=True):
            Path(f"{name}.py").write_text(code)
            sys.modules.pop(name, None)
        importlib.invalidate_caches()
        error = cli(line, status).err
    assert named in error if named else "changed" not in error


def test_kept_models_open_in_enjoy_and_logs_in_tensorboard(cli):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    line = "compare --env Walk-v0 --gym-packages command_envs --env-kwargs length:7 --seconds 0.1 --n-evaluations 2 -f out"
    line += " --algos reinforce a2c:defaults,normalize=true"
    cli(f"{line} --seeds 1")
    assert "2 finished run(s) kept no model" in cli(f"{line} --seeds 2 --keep-models -tb board").err
    for folder, algo in zip(sorted(Path("out/models").iterdir()), ["a2c", "reinforce"], strict=True):
        assert "Episode Reward: 7.00" in cli(f"enjoy --algo {algo} --env Walk-v0 -f {folder}/seed_1 --no-render -n 7").out
    log = EventAccumulator("board/Walk-v0/reinforce/seed_1").Reload()
    assert [event.value for event in log.Scalars("eval/mean_reward")] == [7, 7]
    assert "rollout/ep_rew_mean" in log.Tags()["scalars"]

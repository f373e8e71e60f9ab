"""``enjoy`` and ``record_video``: the zoo's ``enjoy`` script, with the right statistics and masks, and perhaps a camera."""

import argparse
import importlib
import shutil
import tempfile
from pathlib import Path
from typing import Any

from huggingface_sb3 import EnvironmentName
from rl_zoo3 import ALGOS, utils
from stable_baselines3.common.vec_env import VecEnv, VecVideoRecorder

from sb3_reinforce.support.files import replacing
from sb3_reinforce.zoo.evaluation import Player
from sb3_reinforce.zoo.flags import StoreSettings
from sb3_reinforce.zoo.machine import check_device, usable_seed
from sb3_reinforce.zoo.saving import find_statistics, latest_run_id
from sb3_reinforce.zoo.zoo_private import run_script


def replay(command: str, arguments: list[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        steps = _Steps(arguments, Path(scratch), films=command == "record_video")
        run_script(
            importlib.import_module("rl_zoo3.enjoy").enjoy,
            command,
            steps.parse,
            StoreDict=StoreSettings,
            get_model_path=steps.find_model,
            create_test_env=steps.create_env,
            ALGOS=dict.fromkeys(ALGOS, steps),  # the script only calls ``load`` on them
        )
        steps.keep_videos()


class _Steps:
    """Our forms of the script's steps, in the order in which it takes them."""

    def __init__(self, arguments: list[str], scratch: Path, films: bool) -> None:
        self.arguments, self.scratch, self.films = arguments, scratch, films

    def parse(self, parser: argparse.ArgumentParser) -> argparse.Namespace:
        parser.set_defaults(folder="logs")  # where ``train`` writes
        if self.films:
            parser.add_argument("-o", "--output-folder", help="Output folder")
            parser.set_defaults(no_render=True)
        self.args = parser.parse_args(self.arguments)
        self.args.seed = usable_seed(self.args.seed)
        check_device(self.args.device)
        return self.args

    def find_model(self, exp_id: int, folder: str, algo: str, env_name: EnvironmentName, *which: Any) -> tuple[str, str, str]:
        exp_id = exp_id or latest_run_id(Path(folder, algo), env_name)
        self.name, self.model_file, self.run_folder = utils.get_model_path(exp_id, folder, algo, env_name, *which)
        return self.name, self.model_file, self.run_folder

    def create_env(self, env_id: str, stats_path: str | None, hyperparams: Any, env_kwargs: Any, **others: Any) -> VecEnv:
        if statistics := find_statistics(Path(self.model_file), self.args.env):
            shutil.copy(statistics, self.scratch / "vecnormalize.pkl")  # the only name that the zoo reads
            stats_path = stats_path and str(self.scratch)
        hyperparams = {"normalize": False} | {key: value for key, value in hyperparams.items() if value is not None}
        if self.films:
            env_kwargs = env_kwargs | {"render_mode": "rgb_array"}
        self.env = utils.create_test_env(
            env_id, stats_path=stats_path, hyperparams=hyperparams, env_kwargs=env_kwargs, **others
        )
        if not self.films:
            return self.env
        return VecVideoRecorder(self.env, str(self.scratch), lambda step: step == 0, self.args.n_timesteps, self.name)

    def load(self, model_file: str, **kwargs: Any) -> Player:
        return Player(ALGOS[self.args.algo].load(model_file, **kwargs), self.env)

    def keep_videos(self) -> None:
        for video in self.scratch.glob("*.mp4"):
            folder = Path(self.args.output_folder or Path(self.run_folder, "videos"))
            folder.mkdir(parents=True, exist_ok=True)
            with replacing(folder / video.name) as partial:
                shutil.copyfile(video, partial)
            print(f"The video is {folder / video.name}")

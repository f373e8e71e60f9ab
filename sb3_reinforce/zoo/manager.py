"""The zoo's experiment manager, with our settings files, checks, vector envs and way of saving."""

import contextlib
import io
import secrets
import shutil
from copy import deepcopy
from functools import partial
from pathlib import Path
from pprint import pprint
from typing import Any

import gymnasium as gym
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import ProgressBarCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from sb3_reinforce.envs.lean import LeanVecEnv
from sb3_reinforce.envs.vector import make_vector_env
from sb3_reinforce.support.files import replacing, write_whole
from sb3_reinforce.zoo.callbacks import Checkpoints, Evaluations
from sb3_reinforce.zoo.env_settings import check_replayable, fitted_to_env
from sb3_reinforce.zoo.evaluation import MAX_EVAL_STEPS, evaluate
from sb3_reinforce.zoo.machine import check_device, usable_seed
from sb3_reinforce.zoo.registration import OUR_ALGOS, hyperparams_file
from sb3_reinforce.zoo.saving import as_yaml, find_statistics, new_run_folder, save_model
from sb3_reinforce.zoo.schedules import with_schedules
from sb3_reinforce.zoo.settings import Settings, checked, find_entry, shipped_entry
from sb3_reinforce.zoo.zoo_private import OpenManager


class Manager(OpenManager):
    """Takes the arguments of ``ExperimentManager``."""

    #: Whether the run gets a folder.
    keeps_files = True
    #: For ``command.txt``.
    command = ""
    max_eval_steps = MAX_EVAL_STEPS
    #: The time limit that was added to the evaluation envs, if they have none of their own.
    cut_at: int | None = None

    def __init__(self, *args: Any, config: str | None = None, uuid_str: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        check_device(self.device)
        self.has_own_file, self.config = bool(config), config or str(hyperparams_file(self.algo))
        self.uuid_str = uuid_str
        if self.seed is not None:
            self.seed = usable_seed(self.seed)
        self.statistics = find_statistics(Path(self.trained_agent), self.env_name) if self.trained_agent else None
        self._given_settings: Settings | None = None
        self._run_folder: Path | None = None
        if self.algo in OUR_ALGOS and self.vec_env_class is DummyVecEnv:
            self.vec_env_class = LeanVecEnv

    # Settings

    def find_settings(self) -> Settings:
        """The env's entry, then ``-params``."""
        env_id = self.env_name.gym_id
        name, entry = find_entry(self.config, env_id) if self.has_own_file else shipped_entry(self.algo, env_id)
        print(f"Settings: entry {name} of {self.config}")
        return checked(self.algo, entry, self.config) | self.params()

    def params(self) -> Settings:
        return checked(self.algo, self.custom_hyperparams or {}, "-params")

    def read_hyperparameters(self) -> tuple[Settings, Settings]:
        """The settings for the zoo to work on, and a copy to store."""
        settings = self.find_settings() if self._given_settings is None else deepcopy(self._given_settings)
        settings = fitted_to_env(self.algo, settings, self.env_name.gym_id, self.env_kwargs)
        if self.n_timesteps > 0:
            settings.setdefault("n_timesteps", self.n_timesteps)
        elif "n_timesteps" not in settings:
            raise ValueError(f"{self.config}: n_timesteps is missing; add it, or pass -n")
        if "env_kwargs" in settings:
            shares_kwargs = self.eval_env_kwargs is self.env_kwargs
            self.env_kwargs = settings["env_kwargs"] = self.env_kwargs or settings["env_kwargs"] or {}
            if shares_kwargs:
                self.eval_env_kwargs = self.env_kwargs
        if self.statistics and not settings.get("normalize"):  # the model that goes on was trained with them
            settings["normalize"] = True
        saved = dict(settings)
        pprint(saved)
        if settings.get("gamma") is None:  # the zoo would hand None to VecNormalize
            settings.pop("gamma", None)
        self.vec_env: str | None = settings.pop("vec_env", None)
        return settings, saved

    def make_schedules(self, settings: Settings) -> Settings:
        return with_schedules(settings)

    # Building

    def setup_experiment(self) -> tuple[BaseAlgorithm, Settings] | None:
        try:
            return super().setup_experiment()
        except Exception as error:
            if self._run_folder:  # ``enjoy`` would take the empty folder for the latest run
                shutil.rmtree(self._run_folder)
            if isinstance(error, TypeError | NameError | SyntaxError | AttributeError):
                raise ValueError(f"Cannot build {self.algo} from {self.config} and the flags: {error}") from error
            raise

    def build(self, settings: Settings, keeps_files: bool = False) -> BaseAlgorithm:
        """Quietly build the model from settings in memory, exactly as ``train`` does from a file."""
        self._given_settings, self.keeps_files = settings, keeps_files
        self.optimize_hyperparameters, self.show_progress, self.eval_freq, self.save_freq = False, False, -1, -1
        with contextlib.redirect_stdout(io.StringIO()):
            built = self.setup_experiment()
        assert built is not None
        return built[0]

    def create_callbacks(self) -> None:
        if self.show_progress:
            self.callbacks.append(ProgressBarCallback())
        if self.save_freq > 0:
            self.callbacks.append(Checkpoints(max(self.save_freq // self.n_envs, 1), Path(self.save_path)))
        if self.eval_freq > 0:
            self.callbacks.append(self.create_evaluations(self.eval_freq, Path(self.save_path)))

    def create_evaluations(self, every_n_steps: int, folder: Path | None) -> Evaluations:
        env = self.create_envs(self.n_eval_envs, eval_env=True)
        score = partial(evaluate, n_episodes=self.n_eval_episodes, deterministic=self.deterministic_eval, cut_at=self.cut_at)
        return Evaluations(max(every_n_steps // self.n_envs, 1), env, score, folder)

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        no_log = no_log or not self.keeps_files
        env_id = self.env_name.gym_id
        has_limit = gym.spec(env_id).max_episode_steps or "max_episode_steps" in self.eval_env_kwargs or self.is_atari(env_id)
        if eval_env and not has_limit:
            self.cut_at = self.max_eval_steps
            self.eval_env_kwargs = self.eval_env_kwargs | {"max_episode_steps": self.cut_at}
        if eval_env or self.vec_env is None:
            return super().create_envs(n_envs, eval_env, no_log)

        if self.env_wrapper or self.frame_stack:
            raise ValueError(f"vec_env={self.vec_env!r} has no single envs to wrap: it takes no env_wrapper or frame_stack")
        monitor_file = None if no_log else str(Path(self.save_path, "0"))
        seed = secrets.randbits(30) if self.seed is None else self.seed
        env: VecEnv = make_vector_env(env_id, n_envs, self.vec_env, seed, self.env_kwargs, monitor_file)
        check_replayable(env, env_id, self.env_kwargs)
        return self.normalized(self.vec_env_wrapper(env) if self.vec_env_wrapper else env, eval_env=False)

    def normalized(self, env: VecEnv, eval_env: bool) -> VecEnv:
        if self.statistics is None:
            return super().normalized(env, eval_env)
        normalizer = VecNormalize.load(str(self.statistics), env)
        if eval_env:
            normalizer.training = normalizer.norm_reward = False
        return normalizer

    # Saving

    def create_log_folder(self) -> None:
        if self.keeps_files:
            self._run_folder = new_run_folder(self.log_path, self.env_name, self.uuid_str)
            self.save_path, self.params_path = str(self._run_folder), str(self._run_folder / self.env_name)
            super().create_log_folder()

    def save_config(self, settings: Settings) -> None:
        if self.keeps_files:
            write_whole(Path(self.params_path, "config.yml"), as_yaml(settings))
            write_whole(Path(self.params_path, "args.yml"), as_yaml(vars(self.args)))
            write_whole(Path(self.params_path, "command.txt"), self.command)
            print(f"Log path: {self.save_path}")

    def save_trained_model(self, model: BaseAlgorithm) -> None:
        print(f"Saving to {self.save_path}")
        save_model(model, Path(self.save_path, f"{self.env_name}.zip"), Path(self.params_path, "vecnormalize.pkl"))
        if self.save_replay_buffer and hasattr(model, "save_replay_buffer"):
            with replacing(Path(self.save_path, "replay_buffer.pkl")) as file:
                model.save_replay_buffer(file)

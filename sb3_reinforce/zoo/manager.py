"""The zoo's experiment manager, with our settings files, checks and vector envs."""

import shutil
from collections import OrderedDict
from pathlib import Path
from pprint import pprint
from typing import Any

import gymnasium as gym
from rl_zoo3.exp_manager import ExperimentManager
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import CallbackList, CheckpointCallback, ConvertCallback, EvalCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from sb3_reinforce.envs.lean import LeanVecEnv
from sb3_reinforce.envs.vector import make_vector_env
from sb3_reinforce.zoo.env_settings import fitted_to_env
from sb3_reinforce.zoo.evaluation import MAX_EVAL_STEPS
from sb3_reinforce.zoo.registration import OUR_ALGOS, hyperparams_file
from sb3_reinforce.zoo.settings import Settings, checked, find_entry, shipped_entry, with_schedules

# ALE takes no seed from 2**31, and each env of a vector adds its index to the seed.
N_SEEDS = 2**31 - 2**20


def statistics_file(model_file: str | Path) -> Path:
    """Where the ``VecNormalize`` statistics of a best model or a checkpoint lie. The name follows SB3's checkpoints."""
    path = Path(model_file)
    return path.with_name(path.stem.replace("model", "model_vecnormalize", 1) + ".pkl")


class Manager(ExperimentManager):
    """Takes the arguments of ``ExperimentManager``."""

    vec_env: str | None = None
    max_eval_steps = MAX_EVAL_STEPS
    #: The time limit that was added to the evaluation envs, if they have none of their own.
    cut_at: int | None = None

    def __init__(self, *args: Any, config: str | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.config = config or str(hyperparams_file(self.algo))
        self.has_own_file = bool(config)
        self.seed %= N_SEEDS
        if self.algo in OUR_ALGOS and self.vec_env_class is DummyVecEnv:
            self.vec_env_class = LeanVecEnv

    def find_settings(self) -> Settings:
        """The env's entry, then the trial's values, then ``-params``."""
        env_id = self.env_name.gym_id
        name, entry = find_entry(self.config, env_id) if self.has_own_file else shipped_entry(self.algo, env_id)
        print(f"Settings: entry {name} of {self.config}")
        settings = checked(self.algo, entry, self.config)
        if self.trial_id is not None:
            if not (self.storage and self.study_name):
                raise ValueError("--trial-id needs --storage and --study-name")
            try:
                settings |= self.load_trial(self.storage, self.study_name, self.trial_id)
            except (KeyError, IndexError) as error:
                raise ValueError(f"Found no trial {self.trial_id} of {self.algo} in study {self.study_name!r}") from error
        return settings | checked(self.algo, self.custom_hyperparams or {}, "-params")

    def read_hyperparameters(self) -> tuple[Settings, Settings]:
        settings = fitted_to_env(self.algo, self.find_settings(), self.env_name.gym_id, self.env_kwargs)
        if self.n_timesteps > 0:
            settings.setdefault("n_timesteps", self.n_timesteps)
        elif "n_timesteps" not in settings:
            raise ValueError(f"{self.config}: n_timesteps is missing; add it, or pass -n")
        if "env_kwargs" in settings:
            self.env_kwargs = settings["env_kwargs"] = self.env_kwargs or settings["env_kwargs"] or {}
            self.eval_env_kwargs = self._eval_env_kwargs_args or self.env_kwargs
        saved = OrderedDict(sorted(settings.items()))
        pprint(dict(saved))
        self.vec_env = settings.pop("vec_env", None)
        return settings, saved

    def _preprocess_schedules(self, hyperparams: Settings) -> Settings:  # type: ignore[override]
        return with_schedules(hyperparams) if self.algo in OUR_ALGOS else super()._preprocess_schedules(hyperparams)

    def setup_experiment(self) -> tuple[BaseAlgorithm, Settings] | None:
        self._made_log_folder = False
        try:
            return super().setup_experiment()
        except Exception as error:
            if self._made_log_folder:  # ``enjoy`` would take the empty folder for the latest run
                shutil.rmtree(self.save_path)
            if isinstance(error, TypeError | NameError | SyntaxError | AttributeError):
                raise ValueError(f"Cannot build {self.algo} from {self.config} and the flags: {error}") from error
            raise

    def create_log_folder(self) -> None:
        if not self.optimize_hyperparameters:  # a search saves no model
            self._made_log_folder = not Path(self.save_path).exists()
            super().create_log_folder()

    def create_callbacks(self) -> None:
        """Also keep the statistics of each saved model: the zoo keeps one file, which the last model overwrites."""
        super().create_callbacks()
        for callback in self.callbacks:
            if isinstance(callback, CheckpointCallback):
                callback.save_vecnormalize = True
            elif isinstance(callback, EvalCallback) and callback.callback_on_new_best and self.normalize:
                callback.callback_on_new_best = CallbackList([callback.callback_on_new_best, self._best_statistics_saver()])

    def _best_statistics_saver(self) -> ConvertCallback:
        def save(_locals: Any, _globals: Any) -> bool:
            if statistics := saver.model.get_vec_normalize_env():
                statistics.save(str(statistics_file(Path(self.save_path, "best_model.zip"))))
            return True

        saver = ConvertCallback(save)
        return saver

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> VecEnv:
        no_log = no_log or self.optimize_hyperparameters
        env_id = self.env_name.gym_id
        has_limit = gym.spec(env_id).max_episode_steps or "max_episode_steps" in self.eval_env_kwargs or self._is_atari
        if eval_env and not has_limit:
            self.cut_at = self.max_eval_steps
            self.eval_env_kwargs = self.eval_env_kwargs | {"max_episode_steps": self.cut_at}
        if eval_env or self.vec_env is None:
            return super().create_envs(n_envs, eval_env, no_log)

        if self.env_wrapper or self.frame_stack:
            raise ValueError(f"vec_env={self.vec_env!r} has no single envs to wrap: it takes no env_wrapper or frame_stack")
        monitor_file = None if no_log else str(Path(self.save_path, "0"))
        env: VecEnv = make_vector_env(env_id, n_envs, self.vec_env, self.seed, self.env_kwargs, monitor_file)
        return self._maybe_normalize(self.vec_env_wrapper(env) if self.vec_env_wrapper else env, eval_env=False)

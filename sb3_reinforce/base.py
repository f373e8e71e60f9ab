"""SB3's contract for an algorithm that learns from whole episodes: envs, policy, collection, saving and loading."""

import copy
import inspect
import io
import math
import pathlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch as th
from gymnasium.vector import VectorEnv
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import is_wrapped
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, is_vecenv_wrapped
from stable_baselines3.common.vec_env.patch_gym import _patch_env

from sb3_reinforce.arguments import NOT_NEGATIVE, RULES, check_arguments, check_name
from sb3_reinforce.envs.lean import LeanVecEnv, lean_steps
from sb3_reinforce.envs.spaces import check_spaces
from sb3_reinforce.envs.vector import VectorEnvAdapter, resets_a_step_late
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.collector import Collector, Roster
from sb3_reinforce.gradient.returns import first_steps
from sb3_reinforce.policies import acting
from sb3_reinforce.policies.feed_forward import CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_reinforce.policies.standardizer import add_standardizer
from sb3_reinforce.support import resources

Self = TypeVar("Self", bound="EpisodicAlgorithm")

FORMAT_VERSION = 1
# Each batch comes from a new policy, and momentum from the old ones overshoots. Fused, a step takes a third of the time.
ADAM_KWARGS = {"betas": (0.0, 0.999), "eps": 1e-5, "fused": True}


class EpisodicAlgorithm(OnPolicyAlgorithm):
    """Leaves whole episodes in ``self.batch`` for ``train``, where SB3 would fill a rollout buffer."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {
        "MlpPolicy": MlpPolicy,
        "CnnPolicy": CnnPolicy,
        "MultiInputPolicy": MultiInputPolicy,
    }
    #: Saved with the model, so that no other algorithm loads it as its own.
    algorithm_name: ClassVar[str]
    #: Steps in a batch, over all envs, when neither ``n_steps`` nor ``n_episodes`` is given.
    default_batch_steps: ClassVar[int]

    n_episodes: int | None
    n_steps: int | None  # type: ignore[assignment]
    baseline: str | None
    max_episode_steps: int
    normalize_observations: bool
    batch: Batch | None = None

    def __init__(self, policy: str | type[ActorCriticPolicy], env: Any, device: th.device | str, **arguments: Any) -> None:
        if not (isinstance(policy, type) and issubclass(policy, ActorCriticPolicy)) and policy not in self.policy_aliases:
            raise ValueError(
                f"policy must be one of {', '.join(self.policy_aliases)} or an ActorCriticPolicy class, not {policy!r}"
            )
        try:
            th.device("cpu" if device == "auto" else device)
        except (RuntimeError, TypeError) as error:
            raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or another torch device, not {device!r}") from error
        super().__init__(policy, env, device=device, gae_lambda=1.0, vf_coef=0.0, _init_setup_model=False, **arguments)
        self.format_version, self.saved_by = FORMAT_VERSION, self.algorithm_name
        self._chooses_device = device == "auto"
        self._has_warned_of_cut = False
        self._last_reset: dict[str, Any] | None = None

    # Setting up

    @staticmethod
    def _wrap_env(env: GymEnv | VectorEnv, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        if isinstance(env, VectorEnv):
            env = VectorEnvAdapter(env)
        elif not isinstance(env, VecEnv):
            single = _patch_env(env)
            check_spaces(single.observation_space, single.action_space)
            env = LeanVecEnv([lambda: Monitor(single) if monitor_wrapper and not is_wrapped(single, Monitor) else single])
        check_spaces(env.observation_space, env.action_space)
        if resets_a_step_late(env) and is_vecenv_wrapped(env, VecFrameStack):
            raise ValueError(
                "VecFrameStack would mix two episodes' frames under next-step autoreset: stack them inside the envs"
            )
        return OnPolicyAlgorithm._wrap_env(env, verbose)

    @classmethod
    def _argument_names(cls) -> set[str]:
        """The named arguments of the constructor, and of its parents' if it passes ``**kwargs`` on."""
        names: set[str] = set()
        for base in cls.__mro__:
            if "__init__" in vars(base):
                signature = inspect.getfullargspec(vars(base)["__init__"])
                names.update(signature.args[1:], signature.kwonlyargs)
                if not signature.varkw:
                    break
        return names

    def _check_arguments(self) -> None:
        values = vars(self) | {"stats_window_size": self._stats_window_size}
        check_arguments({name: values[name] for name in RULES if name in values})
        if self.env is None:
            return
        n_episodes, n_steps, n_certain = self._batch_size_rule()
        if self.baseline == "leave_one_out" and n_certain < 2:
            raise ValueError(f"n_episodes must be 2 or more with baseline='leave_one_out', not {n_episodes}")
        cause = f"n_steps={n_steps} and n_episodes={n_episodes} with {self.n_envs} env(s) ask for"
        resources.check_batch_fits(max(n_episodes, n_steps * self.n_envs), self.observation_space, self.action_space, cause)

    def _setup_model(self) -> None:
        if self.format_version > FORMAT_VERSION:
            raise ValueError(f"This model was saved in format {self.format_version}: upgrade sb3_reinforce to load it")
        if self.saved_by != self.algorithm_name:
            raise ValueError(f"This model is not a {self.algorithm_name}: use {self.saved_by}.load")
        self._check_arguments()
        self._setup_lr_schedule()
        self.set_random_seed(None if self.seed is None else int(self.seed))
        self.rollout_buffer = None  # type: ignore[assignment]
        if isinstance(self.policy_class, str):  # as ``save`` stores it
            self.policy_class = self.policy_aliases[self.policy_class]

        policy_kwargs = dict(self.policy_kwargs)
        if issubclass(self.policy_class, MlpPolicy) and not {"optimizer_class", "optimizer_kwargs"} & set(policy_kwargs):
            policy_kwargs["optimizer_kwargs"] = dict(ADAM_KWARGS)
        try:
            policy: Any = self.policy_class(
                self.observation_space, self.action_space, self.lr_schedule, use_sde=self.use_sde, **policy_kwargs
            )
        except TypeError as error:
            raise ValueError(
                f"policy_kwargs {self.policy_kwargs} do not suit {self.policy_class.__name__}: {error}"
            ) from error
        if self.normalize_observations:
            add_standardizer(policy)
        self._is_small = resources.is_small(policy)
        if self._chooses_device and self._is_small:
            self.device = th.device("cpu")
        self.policy = policy.to(self.device)
        # Dropout and batch norm stay in this mode, so that the update differentiates the policy that acted.
        self.policy.set_training_mode(False)

    # Learning

    def learn(
        self: Self,
        total_timesteps: int = 50_000,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for at least ``total_timesteps`` steps: the batch in progress is finished.

        The arguments are SB3's. ``tb_log_name`` defaults to the name of the class.
        """
        NOT_NEGATIVE.check("total_timesteps", total_timesteps)
        if self.env is None:
            raise ValueError("env is missing: pass one to load() or call set_env() before learn()")
        self._check_arguments()
        name = tb_log_name or type(self).__name__
        return super().learn(total_timesteps, callback, log_interval or None, name, reset_num_timesteps, progress_bar)  # type: ignore[arg-type]

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        if not self._envs_are_fresh():
            self._last_obs = None  # makes SB3 reset them
        result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        self._note_episode_starts(np.ones(self.n_envs, bool))
        return result

    def _note_episode_starts(self, starts: np.ndarray) -> None:
        assert self.env is not None
        self._last_episode_starts = starts
        self._last_reset = self.env.unwrapped.reset_infos[0]

    def _envs_are_fresh(self) -> bool:
        """Whether every env is at the start of an episode, and nobody has reset them since: that brings a new info."""
        assert self.env is not None
        starts = self._last_episode_starts
        return starts is not None and bool(starts.all()) and self.env.unwrapped.reset_infos[0] is self._last_reset

    def _batch_size_rule(self) -> tuple[int, int, int]:
        """``n_episodes`` and ``n_steps`` with their defaults filled in, and the episodes that they make certain."""
        n_episodes, n_steps = self.n_episodes or 2, self.n_steps
        if n_steps is None:
            n_steps = 0 if self.n_episodes else math.ceil(self.default_batch_steps / self.n_envs)
        return int(n_episodes), int(n_steps), int(max(n_episodes, self.n_envs if n_steps else 0))

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Collect whole episodes into ``self.batch``. False means that a callback stopped the run."""
        self.batch = None
        callback.on_rollout_start()
        if self.policy.training:
            self.policy.set_training_mode(False)
        n_episodes, n_steps, n_certain = self._batch_size_rule()
        collector = Collector(self, env, Roster(env.num_envs, n_episodes, n_steps))
        with lean_steps(env):
            if not collector.run(callback):
                return False
        self.batch = batch = collector.recorder.batch(n_certain, resources.chunk_size(self.observation_space), self.device)
        self._log_episodes(batch, collector.roster.last_infos)
        self.logger.record("rollout/episodes_per_batch", len(batch.lengths))
        self.logger.record("rollout/unused_fraction", 1 - len(batch) / (collector.step * env.num_envs))
        callback.on_rollout_end()
        return True

    def _log_episodes(self, batch: Batch, last_infos: list[dict[str, Any]]) -> None:
        """Feed SB3's episode statistics in the order of starting: the order of finishing depends on length."""
        # No Monitor sees the end of a cut episode, so its rewards are added up here, if they are the env's own.
        if not (self._vec_normalize_env and self._vec_normalize_env.norm_reward):
            for info, first, length in zip(last_infos, first_steps(batch.lengths), batch.lengths, strict=True):
                if "cut" in info:
                    info["episode"] = {"r": float(batch.rewards[first : first + length].sum()), "l": int(length)}
        self._update_info_buffer(last_infos, np.ones(len(last_infos), bool))

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # The last batch overshoots the budget, which would take a linear schedule below 0.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    @contextmanager
    def _weights_restored_on_error(self) -> Iterator[None]:
        """Neither NaN nor Ctrl-C may leave the policy half way through a step."""
        before = [(parameter, parameter.data.clone()) for parameter in self.policy.parameters()]
        try:
            yield
        except BaseException:
            for parameter, values in before:
                parameter.data.copy_(values)
            raise

    def _scheduled(self, name: str) -> float:
        """The present value of an argument that may be a schedule."""
        argument: float | Schedule = getattr(self, name)
        value = FloatSchedule(argument)(self._current_progress_remaining) if callable(argument) else float(argument)
        NOT_NEGATIVE.check(f"The value of the {name} schedule", value)
        return value

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The policy's action for an observation or a batch of them, as in SB3."""
        if isinstance(self.policy, MlpPolicy):
            return self.policy.predict(observation, state, episode_start, deterministic)
        return acting.predict(self.policy, self.policy.predict, observation, state, episode_start, deterministic)

    # Saving and loading

    def _excluded_save_params(self) -> list[str]:
        episodes = ["batch", "_last_obs", "_last_original_obs", "_last_episode_starts", "_last_reset"]
        rebuilt = ["lr_schedule", "_chooses_device", "_is_small", "_has_warned_of_cut"]
        return [*super()._excluded_save_params(), *episodes, *rebuilt]

    def save(
        self,
        path: str | pathlib.Path | io.BufferedIOBase,
        exclude: Iterable[str] | None = None,
        include: Iterable[str] | None = None,
    ) -> None:
        """Save the model as SB3 does. Our policies are stored by name, so that the file outlives our module layout."""
        stored: Any = copy.copy(self)
        names = {policy_class: name for name, policy_class in self.policy_aliases.items()}
        stored.policy_class = names.get(self.policy_class, self.policy_class)
        OnPolicyAlgorithm.save(stored, path, exclude, include)

    @classmethod
    def load(
        cls: type[Self],
        path: str | pathlib.Path | io.BufferedIOBase,
        env: Any = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load a model as SB3 does. ``kwargs`` replace saved arguments, and are checked as the constructor would."""
        for name, value in kwargs.items():
            if (name, value) != ("learning_rate", 0):  # how SB3's users load any model that they will not train
                check_name(f"{cls.__name__} argument", name, cls._argument_names())
        if "stats_window_size" in kwargs:
            kwargs["_stats_window_size"] = kwargs.pop("stats_window_size")
        if isinstance(env, str):
            env = maybe_make_env(env, verbose=0)
        return super().load(path, env, device, custom_objects, print_system_info, force_reset, **kwargs)

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto") -> None:
        try:
            super().set_parameters(load_path_or_dict, exact_match, device)
        except RuntimeError as error:
            if "standardizer." not in str(error) or "size mismatch" in str(error):
                raise
            raise ValueError(f"normalize_observations must be {not self.normalize_observations} for these weights") from error

"""SB3's contract, for an algorithm that learns from whole episodes."""

import copy
from collections.abc import Iterable
from concurrent.futures import Executor
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.save_util import load_from_zip_file
from stable_baselines3.common.type_aliases import MaybeCallback, Schedule
from stable_baselines3.common.utils import FloatSchedule
from stable_baselines3.common.vec_env import VecEnv

from sb3_reinforce.arguments import (
    NOT_NEGATIVE,
    RULES,
    argument_names,
    check_arguments,
    check_batch_size,
    check_device,
    check_name,
    count,
)
from sb3_reinforce.envs.inspection import early_resets_allowed
from sb3_reinforce.envs.wrapping import as_vec_env
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.best import best_episodes
from sb3_reinforce.episodes.callbacks import (
    NoRolloutBuffer,
    StoppedByCallbackError,
    give_masks_to_evaluations,
    is_idle,
    step_reporter,
)
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.episodes.source import Source
from sb3_reinforce.gradient.learner import Learner
from sb3_reinforce.policies.catalogue import POLICIES, build_policy, policy_class_of
from sb3_reinforce.policies.feed_forward import MlpPolicy
from sb3_reinforce.policies.masking import with_given_masks
from sb3_reinforce.policies.prediction import predict
from sb3_reinforce.storage import (
    FORMAT_VERSION,
    TRAINING_STATE,
    Location,
    LostSchedule,
    check_can_load,
    stand_ins,
    training_state_of_format_1,
    write_model,
)
from sb3_reinforce.support import resources
from sb3_reinforce.support.seeds import draw_seed


class EpisodicAlgorithm(OnPolicyAlgorithm):
    """Leaves whole episodes in ``self.batch`` for ``train``, where SB3 would fill a rollout buffer."""

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = POLICIES
    #: Saved with the model, so that no other algorithm loads it as its own.
    algorithm_name: ClassVar[str]

    n_episodes: int | None
    n_steps: int | None  # type: ignore[assignment]
    baseline: Any
    max_episode_steps: int | None
    normalize_observations: bool
    workers: int | Executor | None
    #: The episodes of the last update.
    batch: Batch | None = None
    _source: Source | None = None
    _share_of_run_left = 1.0

    def __init__(
        self, policy: str | type[ActorCriticPolicy], env: Any, device: th.device | str, use_masks: bool, **arguments: Any
    ) -> None:
        check_device(device)
        policy, self.use_masks = policy_class_of(policy), use_masks
        if env is not None:
            env = as_vec_env(env, arguments["verbose"], use_masks)
        super().__init__(policy, env, device=device, vf_coef=0.0, _init_setup_model=False, **arguments)
        self.format_version, self.saved_by = FORMAT_VERSION, self.algorithm_name
        self._chooses_device = device == "auto"

    # Setting up

    @staticmethod
    def _wrap_env(env: Any, verbose: int = 0, monitor_wrapper: bool = True) -> VecEnv:
        return as_vec_env(env, verbose)

    @property
    def uses_env_masks(self) -> bool:
        """Whether the policy needs the key ``"action_mask"`` in its observations."""
        return getattr(self.policy, "is_masked", False)

    def _prepared(self, env: Any) -> VecEnv:
        return as_vec_env(env, self.verbose, self.uses_env_masks)

    def set_env(self, env: Any, force_reset: bool = True) -> None:
        env = self._prepared(env)
        self.learner.agent.check_spaces(env)
        self.observation_space, self.action_space = env.observation_space, env.action_space  # a set may change its size
        super().set_env(env, force_reset)

    def _init_callback(self, callback: MaybeCallback, progress_bar: bool = False) -> BaseCallback:
        if self.uses_env_masks:
            give_masks_to_evaluations(callback)
        return super()._init_callback(callback, progress_bar)

    def _batch_size(self) -> Plan:
        """The least that the next batch holds."""
        raise NotImplementedError

    def _check_values(self) -> None:
        values = vars(self) | {"stats_window_size": self._stats_window_size}
        check_arguments({name: values[name] for name in [*RULES, "policy_class"] if name in values})

    def _check_batch_size(self) -> None:
        if self.env is not None:
            check_batch_size(self._batch_size(), self.baseline, self.env)

    def _setup_model(self) -> None:
        check_can_load(self.format_version, self.saved_by, self.algorithm_name)
        if self.format_version == 1:
            self.use_masks = False  # it knew none, and such a model goes on as it was
        self.format_version = FORMAT_VERSION
        self.policy_class = policy_class_of(self.policy_class)  # ``save`` stores its name
        self._check_values()
        self._setup_lr_schedule()
        self.set_random_seed(None if self.seed is None else int(self.seed))
        self.rollout_buffer = NoRolloutBuffer()  # type: ignore[assignment]
        policy = build_policy(
            self.policy_class,
            self.observation_space,
            self.action_space,
            self.lr_schedule,
            self.policy_kwargs,
            self.use_sde,
            self.normalize_observations,
            self.use_masks,
        )
        if self._chooses_device and resources.is_small(policy):
            self.device = th.device("cpu")
        self.policy = policy.to(self.device)
        # Dropout and batch norm stay in this mode, so that the update differentiates the policy that acted.
        self.policy.set_training_mode(False)
        self._learner = Learner(self.policy, self.baseline, is_new=True)
        self._check_batch_size()

    @property
    def learner(self) -> Learner:
        """All that has been measured of ``self.policy``. It starts again if another policy is assigned."""
        if self._learner.agent.policy is not self.policy:
            self._learner = Learner(self.policy, self.baseline, is_new=False)
        self._learner.use_baseline(self.baseline)
        return self._learner

    # Learning

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: MaybeCallback = None,
        log_interval: int = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
        use_masking: bool = True,
    ) -> Self:
        """Train for at least ``total_timesteps`` steps: the batch in progress is finished.

        By default they are 50,000, or 3,000 for each env if that is more: a batch takes an episode from every env.

        The arguments are SB3's, and the last is MaskablePPO's. ``tb_log_name`` defaults to the name of the class.
        """
        if self.uses_env_masks and not use_masking:
            raise ValueError("use_masking must be True for this model: to learn without masks, build it with use_masks=False")
        if self.env is None:
            raise ValueError("env is missing: pass one to load() or call set_env() before learn()")
        for argument in RULES:
            if isinstance(getattr(self, argument, None), LostSchedule):
                raise ValueError(f"{argument} was a function from another version of Python: pass it to load() again")
        if total_timesteps is None:
            total_timesteps = max(50_000, 3000 * self.n_envs)
        NOT_NEGATIVE.check("total_timesteps", total_timesteps)
        self._check_values()
        self._check_batch_size()
        name = tb_log_name or type(self).__name__
        if self._source is None or self._source.collector.env is not self.env:
            self._source = Source(self.env)
        with self._source.opened(self.learner.agent, self.workers):
            return super().learn(total_timesteps, callback, log_interval or None, name, reset_num_timesteps, progress_bar)  # type: ignore[arg-type]

    def _setup_learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        reset_num_timesteps: bool = True,
        tb_log_name: str = "run",
        progress_bar: bool = False,
    ) -> tuple[int, BaseCallback]:
        assert self._source is not None
        resets = reset_num_timesteps or self._last_obs is None
        result = super()._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        if resets:
            self._source.collector.start_from(self._last_obs)
        self._update_current_progress_remaining(self.num_timesteps, max(1, self._total_timesteps))
        self._progress_at_start = self._current_progress_remaining or 1.0
        return result

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        """Collect whole episodes into ``self.batch``. False means that a callback stopped the run."""
        assert self._source is not None
        callback.update_locals({"env": env, "rollout_buffer": rollout_buffer})
        callback.on_rollout_start()
        self.batch = None  # two batches of images may not fit
        if self.policy.training:
            self.policy.set_training_mode(False)
        # Progress before the batch, which the batch's own length has no say in, and counted from the start of this call.
        self._share_of_run_left = self._current_progress_remaining / self._progress_at_start
        on_step = None if is_idle(callback) else step_reporter(self, callback)
        try:
            self.batch = batch = self._source.next_batch(
                self.learner.agent, self._batch_size(), self.max_episode_steps, self.sde_sample_freq, on_step
            )
        except StoppedByCallbackError:
            return False
        if on_step is None:
            self.num_timesteps += batch.n_played
        self._update_info_buffer(batch.infos, np.ones(len(batch.infos), bool))
        self.logger.record("rollout/episodes_per_batch", len(batch.lengths))
        self.logger.record("rollout/unused_fraction", 1 - len(batch) / batch.n_played)
        callback.on_rollout_end()
        return True

    def _update_current_progress_remaining(self, num_timesteps: int, total_timesteps: int) -> None:
        # The last batch overshoots the budget, which would take a linear schedule below 0.
        super()._update_current_progress_remaining(min(num_timesteps, total_timesteps), total_timesteps)

    def _scheduled(self, name: str, default: float = 0.0) -> float:
        """The present value of an argument that may be a schedule. None means ``default``."""
        argument: float | Schedule | None = getattr(self, name)
        if argument is None:
            return default
        value = FloatSchedule(argument)(self._current_progress_remaining) if callable(argument) else float(argument)
        NOT_NEGATIVE.check(f"The value of the {name} schedule", value)
        return value

    def _log_update(self, figures: dict[str, float]) -> None:
        self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        if hasattr(self.policy, "log_std"):
            self.logger.record("train/std", self.policy.log_std.detach().exp().mean().item())
        for name, figure in figures.items():
            self.logger.record(f"train/{name}", figure)

    def predict(
        self,
        observation: np.ndarray | dict[str, np.ndarray],
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """The policy's action for an observation or a batch of them, as in SB3, and with masks as in MaskablePPO."""
        if action_masks is not None:
            observation = with_given_masks(self.policy, observation, action_masks)
        if isinstance(self.policy, MlpPolicy):
            return self.policy.predict(observation, state, episode_start, deterministic)
        return predict(self.policy, self.policy.predict, observation, state, episode_start, deterministic)

    def best_of(self, env: Any, k: int, seed: int | None = None) -> Any:
        """Play the greedy episode and ``k`` sampled ones from ``env.reset(seed=seed)``, and return the best ``Episode``.

        For a vector of several envs it returns a list, with the best of each. The same seed gives the same result.
        """
        count(0).check("k", k)
        RULES["seed"].check("seed", seed)
        env, seed = self._prepared(env), draw_seed() if seed is None else int(seed)
        agent = self.learner.agent
        agent.check_spaces(env)
        self.policy.set_training_mode(False)
        sampler = agent.actor(sde_sample_freq=self.sde_sample_freq, seed=seed)
        with early_resets_allowed(env):
            episodes = best_episodes(env, [agent.actor(deterministic=True), *[sampler] * k], seed)
        return episodes if env.num_envs > 1 else episodes[0]

    # Saving and loading

    def _excluded_save_params(self) -> list[str]:
        episodes = ["batch", "_source", "workers", "_last_obs", "_last_original_obs", "_last_episode_starts"]
        rebuilt = ["lr_schedule", "_chooses_device", "_share_of_run_left", "_progress_at_start", "_learner"]
        return [*super()._excluded_save_params(), *episodes, *rebuilt]

    def save(self, path: Location, exclude: Iterable[str] | None = None, include: Iterable[str] | None = None) -> None:
        """Save the model as SB3 does. Our policies are stored by name, so that the file outlives our module layout."""
        stored: Any = copy.copy(self)
        names = {policy_class: name for name, policy_class in POLICIES.items()}
        stored.policy_class = names.get(self.policy_class, self.policy_class)
        write_model(path, lambda file: OnPolicyAlgorithm.save(stored, file, exclude, include), self.learner.state_dict())

    @classmethod
    def load(
        cls,
        path: Location,
        env: Any = None,
        device: th.device | str = "auto",
        custom_objects: dict[str, Any] | None = None,
        print_system_info: bool = False,
        force_reset: bool = True,
        **kwargs: Any,
    ) -> Self:
        """Load a model as SB3 does. ``kwargs`` replace saved arguments, and are checked as the constructor would."""
        for name, value in kwargs.items():
            if name != "learning_rate" or value != 0:  # how SB3's users load any model that they will not train
                check_name(f"{cls.__name__} argument", name, argument_names(cls))
        if "stats_window_size" in kwargs:
            kwargs["_stats_window_size"] = kwargs.pop("stats_window_size")
        custom_objects = custom_objects or {}
        custom_objects = stand_ins(path, given=custom_objects) | custom_objects
        model = super().load(path, None, device, custom_objects, print_system_info, force_reset, **kwargs)
        if env is not None:  # only now is it known whether the env's masks are wanted
            env = model._prepared(env)
            model.n_envs = env.num_envs
            model.set_env(env, force_reset)
            model.set_random_seed(model.seed)
            model._check_batch_size()
        return model

    def set_parameters(self, load_path_or_dict: Any, exact_match: bool = True, device: th.device | str = "auto") -> None:
        """As in SB3. Weights that come without observation statistics, as PPO's do, act as they did there."""
        if isinstance(load_path_or_dict, dict):
            parameters = dict(load_path_or_dict)
        else:
            parameters = dict(load_from_zip_file(load_path_or_dict, device=device, load_data=False)[1])
        state = parameters.pop(TRAINING_STATE, None)
        if "baseline_estimator" in parameters:
            state = training_state_of_format_1(vars(self), parameters.pop("baseline_estimator"))
        if not self.normalize_observations and any(key.startswith("standardizer.") for key in parameters.get("policy", ())):
            raise ValueError("normalize_observations must be True for these weights")
        super().set_parameters(parameters, exact_match, device)
        if state is not None:
            self.learner.load_state_dict(state)
        else:
            self.learner.note_other_weights()

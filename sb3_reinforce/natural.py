"""REINFORCE's gradient, stepped along the inverse Fisher matrix. Only the policy step differs."""

import math
from concurrent.futures import Executor
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch as th
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.backpropagation import Gradient
from sb3_reinforce.gradient.baselines import Baseline
from sb3_reinforce.gradient.divergence import divergence
from sb3_reinforce.gradient.fisher import natural_direction
from sb3_reinforce.gradient.pace import wind_down
from sb3_reinforce.gradient.vectors import as_vector, by_parameter
from sb3_reinforce.reinforce import REINFORCE

DEFAULT_TARGET_KL = 0.04
KL_TOLERANCE = 1.5
MOST_TRIES = 10


class NaturalREINFORCE(REINFORCE):
    """The natural policy gradient (Kakade, 2001) from whole episodes. With REINFORCE's g and the Fisher matrix F,

        d = (F + damping * I)^-1 g

    Steps along d are sized to ``target_kl`` on average, and each is shrunk until its measured KL is within 1.5 times
    that. No optimizer moves the policy, so there is no ``learning_rate``, ``batch_size`` or ``max_grad_norm``. The
    other arguments are those of :class:`REINFORCE`.

    :param target_kl: the size of a step as a mean KL divergence, or a schedule of the progress remaining (1 to 0);
        None adapts
    :param damping: holds back the directions that a batch says little about; None adapts it to their size
    :param momentum: the share of the last direction that is added to this one
    """

    algorithm_name: ClassVar[str] = "NaturalREINFORCE"
    first_batch_steps: ClassVar[int] = 500
    batch_growth: ClassVar[float] = 6.0

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | VectorEnv | str,
        *,
        target_kl: float | Schedule | None = None,
        damping: float | None = None,
        momentum: float = 0.4,
        n_episodes: int | None = None,
        n_steps: int | None = None,
        gamma: float = 0.99,
        returns: Literal["reward_to_go", "total"] = "reward_to_go",
        baseline: Baseline | Literal["value", "leave_one_out", "mean", "greedy"] | None = "value",
        group_size: int | None = None,
        gae_lambda: float = 1.0,
        discount_weights: bool = False,
        bootstrap_timeouts: bool | None = None,
        normalize_advantage: bool = True,
        normalize_observations: bool = True,
        max_episode_steps: int | None = None,
        vf_learning_rate: float | Schedule = 3e-3,
        n_critic_updates: int = 3,
        ent_coef: float | Schedule | None = None,
        use_masks: bool = True,
        workers: int | Executor | None = None,
        use_sde: bool = False,
        sde_sample_freq: int = -1,
        stats_window_size: int = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        device: th.device | str = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        self.target_kl = target_kl
        self.damping = damping
        self.momentum = momentum
        self._last_direction = th.zeros(0)
        super().__init__(
            policy,
            env,
            learning_rate=0.0,
            n_episodes=n_episodes,
            n_steps=n_steps,
            gamma=gamma,
            returns=returns,
            baseline=baseline,
            group_size=group_size,
            gae_lambda=gae_lambda,
            discount_weights=discount_weights,
            bootstrap_timeouts=bootstrap_timeouts,
            normalize_advantage=normalize_advantage,
            normalize_observations=normalize_observations,
            max_episode_steps=max_episode_steps,
            vf_learning_rate=vf_learning_rate,
            n_critic_updates=n_critic_updates,
            ent_coef=ent_coef,
            use_masks=use_masks,
            workers=workers,
            use_sde=use_sde,
            sde_sample_freq=sde_sample_freq,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
            device=device,
            _init_setup_model=_init_setup_model,
        )

    def _step_policy(self, batch: Batch, weights: np.ndarray, n_episodes: float) -> dict[str, float]:
        """Step along d, and return figures to log."""
        pace = self.learner.pace
        default_kl = DEFAULT_TARGET_KL * pace.step_share(len(batch)) * wind_down(self._share_of_run_left)
        target_kl = self._scheduled("target_kl", default_kl)
        damping = pace.damping(len(batch)) if self.damping is None else self.damping
        gradient = self._gradient(batch, np.arange(len(batch)), weights, n_episodes)
        figures = Gradient.figures([gradient], len(batch)) | {"target_kl": target_kl, "damping": damping, "kl": 0.0}
        if gradient.norm < 1e-15 or target_kl == 0:
            return figures

        ascent = {parameter: -parameter.grad for parameter in self.policy.parameters() if parameter.grad is not None}
        direction = as_vector(self.policy, natural_direction(self.learner.agent, batch, ascent, damping))
        slope = direction.dot(as_vector(self.policy, ascent)).item()  # d . g, which is d (F + damping * I) d
        if slope <= 1.0001 * damping * direction.dot(direction).item():  # the damping is all of it, so F is flat along d
            return figures

        if self.momentum and len(self._last_direction) == len(direction):
            direction += self.momentum * self._last_direction
        self._last_direction = direction

        sizes, estimated_size = self.learner.step_sizes, slope / 2
        rate = sizes.rate(target_kl, estimated_size, n_episodes)
        for _ in range(MOST_TRIES):  # shrink the step until its measured size is within bounds
            step = rate * direction
            changes = by_parameter(self.policy, step)
            kl = divergence(self.learner.agent, batch, changes, known=gradient.distributions)
            size = kl + damping / 2 * step.dot(step).item()
            if size <= KL_TOLERANCE * target_kl:
                sizes.note(size / rate**2, estimated_size)
                for parameter, change in changes.items():
                    parameter.data += change
                return figures | {"kl": kl}
            rate *= max(0.2, math.sqrt(target_kl / size))
        return figures

    def _forget_rewards(self) -> None:
        super()._forget_rewards()
        self._last_direction = th.zeros(0)

    def _check_values(self) -> None:
        super()._check_values()
        if unused := sorted({"optimizer_class", "optimizer_kwargs"}.intersection(self.policy_kwargs)):
            raise ValueError(f"policy_kwargs must not have {unused[0]}: NaturalREINFORCE uses no optimizer for the policy")

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return super()._get_torch_save_params()[0], ["_last_direction"]

    @classmethod
    def load(cls, *args: Any, **kwargs: Any) -> Self:
        """Load a model as :meth:`REINFORCE.load` does."""
        model = super().load(*args, **kwargs)
        model._last_direction = model._last_direction.to(model.device, copy=True)  # "auto" may have chosen another device
        return model

"""REINFORCE's gradient, stepped along the inverse Fisher matrix. Only the policy step differs."""

import math
from typing import Any, ClassVar, Literal

import numpy as np
import torch as th
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.fisher import ByParameter, divergence, natural_direction
from sb3_reinforce.reinforce import REINFORCE

KL_TOLERANCE = 1.5
MOST_TRIES = 10
# What each new episode leaves of the size of earlier directions.
FADING = 0.95


class NaturalREINFORCE(REINFORCE):
    """The natural policy gradient (Kakade, 2001) from whole episodes. With REINFORCE's g and the Fisher matrix F,

        d = (F + damping * I)^-1 g

    Steps along d are sized to ``target_kl`` on average, and each is shrunk until its measured KL is within 1.5 times
    that. No optimizer moves the policy, so there is no ``learning_rate``, ``batch_size`` or ``max_grad_norm``. The
    other arguments are those of :class:`REINFORCE`.

    :param target_kl: the size of a step as a mean KL divergence, or a schedule of the progress remaining (1 to 0)
    :param damping: holds back the directions that a batch says little about; small batches need more
    :param momentum: the share of the last direction that is added to this one
    """

    algorithm_name: ClassVar[str] = "NaturalREINFORCE"
    default_batch_steps: ClassVar[int] = 500

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | VectorEnv | str,
        *,
        target_kl: float | Schedule = 0.02,
        damping: float = 0.2,
        momentum: float = 0.0,
        n_episodes: int | None = None,
        n_steps: int | None = None,
        gamma: float = 0.99,
        returns: Literal["reward_to_go", "total"] = "reward_to_go",
        baseline: Literal["value", "leave_one_out", "mean"] | None = "value",
        discount_weights: bool = False,
        bootstrap_timeouts: bool = True,
        normalize_advantage: bool = True,
        normalize_observations: bool = True,
        max_episode_steps: int = 10_000,
        vf_learning_rate: float | Schedule = 3e-3,
        n_critic_updates: int = 3,
        ent_coef: float = 0.0,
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
        shared = {name: value for name, value in locals().items() if name in REINFORCE._argument_names()}
        self.target_kl = target_kl
        self.damping = damping
        self.momentum = momentum
        self._largest_recent_size = 0.0
        super().__init__(learning_rate=0.0, **shared)

    def _check_arguments(self) -> None:
        super()._check_arguments()
        if unused := sorted({"optimizer_class", "optimizer_kwargs"}.intersection(self.policy_kwargs)):
            raise ValueError(f"policy_kwargs must not have {unused[0]}: NaturalREINFORCE uses no optimizer for the policy")

    def _setup_model(self) -> None:
        super()._setup_model()
        self._last_direction = self._flat({})

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return super()._get_torch_save_params()[0], ["_last_direction"]

    def _step_policy(self, batch: Batch, weights: np.ndarray, n_episodes: float) -> dict[str, float]:
        target_kl = self._scheduled("target_kl")
        entropy, norm = self._backpropagate(batch, np.arange(len(batch)), weights, n_episodes)
        metrics = {"target_kl": target_kl, "entropy": entropy / len(batch), "grad_norm": norm, "kl": 0.0}
        if norm < 1e-15 or target_kl == 0:
            return metrics
        gradients = {parameter: -parameter.grad for parameter in self.policy.parameters() if parameter.grad is not None}
        gradient, direction = self._flat(gradients), self._flat(natural_direction(self.policy, batch, gradients, self.damping))
        # d . g is d (F + damping * I) d. If the damping is all of it, F is singular along d.
        slope = direction.double().dot(gradient.double()).item()
        if slope > (1 + 1e-5) * self.damping * direction.double().square().sum().item():
            self._last_direction = direction + self.momentum * self._last_direction if self.momentum else direction
            self._largest_recent_size *= FADING**n_episodes
            metrics["kl"] = self._take_step(self._last_direction, slope / 2, batch, target_kl)
        return metrics

    def _take_step(self, direction: th.Tensor, estimated_size: float, batch: Batch, target_kl: float) -> float:
        """Step along ``direction``, and return the KL of that step on the whole batch.

        A size is a KL plus the damping's share. The rate gives ``target_kl`` to the largest direction of recent episodes:
        if each batch were sized by itself, an episode that scores 1 would count as much as one that scores 2.
        """
        rate = math.sqrt(target_kl / max(estimated_size, self._largest_recent_size))
        for _ in range(MOST_TRIES):
            step = rate * direction
            moved = self._moved_by(step)
            kl = divergence(self.policy, batch, moved)
            size = kl + self.damping / 2 * step.square().sum().item()
            if size <= KL_TOLERANCE * target_kl:
                self._largest_recent_size = max(self._largest_recent_size, size / rate**2)
                for parameter, values in moved.items():
                    parameter.data.copy_(values)
                return kl
            rate *= max(0.2, math.sqrt(target_kl / size))
        return 0.0

    def _flat(self, tensors: ByParameter) -> th.Tensor:
        """One vector over all of the policy's parameters, with 0 for those that ``tensors`` lacks."""
        return th.cat([tensors.get(parameter, th.zeros_like(parameter)).flatten() for parameter in self.policy.parameters()])

    def _moved_by(self, step: th.Tensor) -> ByParameter:
        parameters = list(self.policy.parameters())
        pieces = step.split([each.numel() for each in parameters])
        return {each: each.data + piece.view_as(each) for each, piece in zip(parameters, pieces, strict=True)}

"""The algorithm: collect whole episodes, weigh each step, and step along the weighted gradient."""

import math
from typing import Any, ClassVar, Literal

import numpy as np
import torch as th
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import update_learning_rate

from sb3_reinforce.base import EpisodicAlgorithm
from sb3_reinforce.envs.spaces import require_finite
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.baselines import Baseline, LeaveOneOutBaseline, MeanBaseline
from sb3_reinforce.gradient.critic import ValueBaseline
from sb3_reinforce.gradient.returns import from_first_step, reward_to_go, running_mean, time_steps
from sb3_reinforce.policies.acting import forget_distribution, score
from sb3_reinforce.policies.standardizer import standardizer_of
from sb3_reinforce.support.resources import torch_threads


class REINFORCE(EpisodicAlgorithm):
    """REINFORCE (Williams, 1992). Each update collects N whole episodes, uses them once, and ascends

        g = (1/N) * sum over episodes n and steps t of (G[n,t] - b[n,t]) * grad log pi(a[n,t] | s[n,t])

    :param policy: "MlpPolicy", "CnnPolicy", "MultiInputPolicy" or an ``ActorCriticPolicy`` class
    :param env: an env, a ``VecEnv``, a gymnasium ``VectorEnv`` or the name of a registered env
    :param learning_rate: the policy's learning rate, or a schedule of the progress remaining (1 to 0)
    :param n_episodes: new episodes start until this many have started (None is 2) ...
    :param n_steps: ... and each env has taken this many steps. None is 0 if ``n_episodes`` is given, and otherwise
        ``default_batch_steps`` shared among the envs
    :param gamma: the discount factor
    :param returns: G, the "reward_to_go" from each step or the episode's "total"
    :param baseline: b, a critic's "value", the "leave_one_out" mean of the other episodes, a running "mean", or None
    :param discount_weights: also multiply step t's weight by gamma^t, as Sutton and Barto do
    :param bootstrap_timeouts: with a critic and gamma below 1, add the discounted value at a time limit
    :param normalize_advantage: divide G - b by its root mean square in earlier batches
    :param normalize_observations: standardise vector observations with running statistics, saved in the policy
    :param batch_size: steps per optimizer step, in one pass from the last step to the first; None takes them all
    :param max_episode_steps: a longer episode is cut and treated as timed out
    :param vf_learning_rate: the critic's learning rate, or a schedule
    :param n_critic_updates: the critic's passes over each batch
    :param ent_coef: the weight of each step's entropy in the objective
    :param max_grad_norm: clip the gradient to this norm; None does not clip
    :param use_sde: explore with generalized State-Dependent Exploration (gSDE)
    :param sde_sample_freq: steps between draws of gSDE's noise; -1 draws once a batch
    :param stats_window_size: how many episodes the logged means cover
    :param tensorboard_log: the folder for TensorBoard's logs
    :param policy_kwargs: arguments for the policy, such as ``net_arch`` or ``optimizer_class``
    :param verbose: 0 is silent, 1 prints the logs
    :param seed: the seed of the random generators and the env
    :param device: a torch device; "auto" keeps a small network on the CPU, where it is quicker
    """

    algorithm_name: ClassVar[str] = "REINFORCE"
    default_batch_steps: ClassVar[int] = 200

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | VectorEnv | str,
        learning_rate: float | Schedule = 2.5e-3,
        *,
        n_episodes: int | None = None,
        n_steps: int | None = None,
        gamma: float = 0.99,
        returns: Literal["reward_to_go", "total"] = "reward_to_go",
        baseline: Literal["value", "leave_one_out", "mean"] | None = "value",
        discount_weights: bool = False,
        bootstrap_timeouts: bool = True,
        normalize_advantage: bool = True,
        normalize_observations: bool = True,
        batch_size: int | None = None,
        max_episode_steps: int = 10_000,
        vf_learning_rate: float | Schedule = 5e-3,
        n_critic_updates: int = 2,
        ent_coef: float = 0.0,
        max_grad_norm: float | None = None,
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
        super().__init__(
            policy,
            env,
            device,
            learning_rate=learning_rate,
            n_steps=n_steps,
            gamma=gamma,
            ent_coef=ent_coef,
            max_grad_norm=max_grad_norm,
            use_sde=use_sde,
            sde_sample_freq=sde_sample_freq,
            stats_window_size=stats_window_size,
            tensorboard_log=tensorboard_log,
            policy_kwargs=policy_kwargs,
            verbose=verbose,
            seed=seed,
        )
        self.n_episodes = n_episodes
        self.returns = returns
        self.baseline = baseline
        self.discount_weights = discount_weights
        self.bootstrap_timeouts = bootstrap_timeouts
        self.normalize_advantage = normalize_advantage
        self.normalize_observations = normalize_observations
        self.batch_size = batch_size
        self.max_episode_steps = max_episode_steps
        self.vf_learning_rate = vf_learning_rate
        self.n_critic_updates = n_critic_updates
        # Figures of earlier batches. A batch that was scaled by its own figures would turn the gradient.
        self._mean_square_advantage: float | None = None
        self._mean_episode_counts: dict[str, float] = {}
        if _init_setup_model:
            self._setup_model()

    def _setup_model(self) -> None:
        super()._setup_model()
        simple = {None: Baseline, "mean": MeanBaseline, "leave_one_out": LeaveOneOutBaseline}
        self.baseline_estimator = ValueBaseline(self.policy) if self.baseline == "value" else simple[self.baseline]()

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "policy.optimizer", "baseline_estimator"], []

    def train(self) -> None:
        """Update the policy from the batch just collected, and only then everything else that learns from it."""
        batch, baseline = self.batch, self.baseline_estimator
        assert batch is not None
        with torch_threads(1 if self._is_small else th.get_num_threads()):
            bootstraps = self.bootstrap_timeouts and self.gamma < 1
            final_values = baseline.final_values(batch) if bootstraps else np.zeros(len(batch.lengths))
            rewards_to_go = reward_to_go(batch.rewards, batch.lengths, float(self.gamma), final_values)
            is_total = self.returns == "total"
            returns = from_first_step(rewards_to_go, batch.lengths) if is_total else rewards_to_go
            advantages = returns - baseline.values(batch, returns, is_total)
            require_finite(advantages, "the returns or the baseline, and so in the gradient")

            weights = advantages / self._advantage_scale(advantages)
            if self.discount_weights:
                weights *= self.gamma ** time_steps(batch.lengths)
            with self._weights_restored_on_error():
                metrics = self._step_policy(batch, weights, self._episode_count(batch))

            if standardizer := standardizer_of(self.policy):
                standardizer.update(batch.recorded_observations)
            if isinstance(baseline, ValueBaseline):
                baseline.learning_rate, baseline.n_passes = self._scheduled("vf_learning_rate"), self.n_critic_updates
            metrics |= baseline.fit(batch, returns, rewards_to_go)

        self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        if hasattr(self.policy, "log_std"):
            metrics["std"] = self.policy.log_std.detach().exp().mean().item()
        for name, value in metrics.items():
            self.logger.record(f"train/{name}", value)

    def _advantage_scale(self, advantages: np.ndarray) -> float:
        """The root mean square of earlier batches' advantages. Only the first batch that has any uses its own."""
        own = float(np.mean(advantages**2))
        earlier = self._mean_square_advantage or own
        self._mean_square_advantage = running_mean(earlier, own, rate=0.01)
        return math.sqrt(earlier) if self.normalize_advantage and earlier > 0 else 1.0

    def _episode_count(self, batch: Batch) -> float:
        """N. Where ``n_steps`` makes it depend on the episodes' lengths, its running mean in earlier batches."""
        rule = str((self.n_envs, *self._batch_size_rule()))  # counts under other settings say nothing about this one
        earlier = self._mean_episode_counts.get(rule, len(batch.lengths))
        self._mean_episode_counts = {rule: running_mean(earlier, len(batch.lengths), rate=0.1)}
        return earlier

    def _step_policy(self, batch: Batch, weights: np.ndarray, n_episodes: float) -> dict[str, float]:
        """Let the optimizer ascend g, and return figures to log."""
        learning_rate = self._scheduled("learning_rate")
        update_learning_rate(self.policy.optimizer, learning_rate)
        last_to_first, size = np.arange(len(batch))[::-1].copy(), self.batch_size or len(batch)
        entropies, norms = [], []
        for start in range(0, len(batch), size):
            entropy, norm = self._backpropagate(batch, last_to_first[start : start + size], weights, n_episodes)
            if self.max_grad_norm is not None:
                th.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()
            entropies.append(entropy)
            norms.append(norm)
        return {"learning_rate": learning_rate, "entropy": sum(entropies) / len(batch), "grad_norm": sum(norms) / len(norms)}

    def _backpropagate(self, batch: Batch, steps: np.ndarray, weights: np.ndarray, n_episodes: float) -> tuple[float, float]:
        """Leave these steps' share of -g in the parameters' ``grad``. Return their summed entropy and its norm."""
        parameters = list(self.policy.parameters())
        for parameter in parameters:
            parameter.grad = None
        total_entropy = 0.0
        for chunk in batch.chunks(steps):
            log_prob, entropy, _ = score(self.policy, batch.observations_at(chunk), batch.actions_at(chunk))
            objective = log_prob.dot(th.as_tensor(weights[chunk], dtype=log_prob.dtype, device=self.device))
            if self.ent_coef:
                objective = objective + self.ent_coef * entropy.sum()
            (objective / -n_episodes).backward()
            total_entropy += entropy.sum().item()
        forget_distribution(self.policy)
        norm = th.cat([parameter.grad.flatten() for parameter in parameters if parameter.grad is not None]).norm().item()
        require_finite(np.array(norm), "the gradient")
        return total_entropy, norm

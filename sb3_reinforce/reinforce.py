"""The algorithm: collect whole episodes, weigh each step, and step along the weighted gradient."""

from concurrent.futures import Executor
from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
import torch as th
from gymnasium.vector import VectorEnv
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import GymEnv, Schedule
from stable_baselines3.common.utils import FloatSchedule, update_learning_rate

from sb3_reinforce.base import EpisodicAlgorithm
from sb3_reinforce.envs.spaces import require_finite
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.plan import Plan
from sb3_reinforce.episodes.planner import batch_size
from sb3_reinforce.gradient.backpropagation import Gradient, backpropagate
from sb3_reinforce.gradient.baselines import Baseline
from sb3_reinforce.gradient.critic import Critic, bootstrapped_ends
from sb3_reinforce.gradient.learner import kind_of
from sb3_reinforce.gradient.pace import wind_down
from sb3_reinforce.gradient.returns import lambda_returns, reward_to_go

DEFAULT_LEARNING_RATE = 4e-3


class REINFORCE(EpisodicAlgorithm):
    """REINFORCE (Williams, 1992). Each update collects N whole episodes, uses them once, and ascends

        g = (1/N) * sum over episodes n and steps t of (G[n,t] - b[n,t]) * grad log pi(a[n,t] | s[n,t])

    :param policy: "MlpPolicy", "CnnPolicy", "MultiInputPolicy", their forms with memory such as "MlpLstmPolicy",
        "SetPolicy", or an ``ActorCriticPolicy`` class
    :param env: an env, a ``VecEnv``, a gymnasium ``VectorEnv`` or the name of a registered env
    :param learning_rate: the policy's learning rate, or a schedule of the progress remaining (1 to 0); None adapts
    :param n_episodes: new episodes start until this many have started (None is 2) ...
    :param n_steps: ... and each env has taken this many steps. None is 0 if ``n_episodes`` is given, and otherwise
        grows with the run
    :param gamma: the discount factor
    :param returns: G, the "reward_to_go" from each step or the episode's "total"
    :param baseline: b, a critic's "value", the "leave_one_out" mean of the other episodes, a running "mean", the
        "greedy" policy's return from the same reset, None, or your own :class:`Baseline`
    :param group_size: episodes from each seeded reset; "leave_one_out" then works within the group
    :param gae_lambda: below 1, G leans on the critic's later values. That lowers the variance, and biases the gradient
    :param discount_weights: also multiply step t's weight by gamma^t, as Sutton and Barto do
    :param bootstrap_timeouts: where to add the discounted value of the last state, with a critic and gamma below 1:
        None at ``max_episode_steps``, True also at the env's own time limit, False at neither
    :param normalize_advantage: divide G - b by its root mean square in earlier batches, and bound a freak gradient
    :param normalize_observations: standardise vector observations with running statistics, saved in the policy
    :param batch_size: steps per optimizer step, in one pass from the last step to the first; None takes them all
    :param max_episode_steps: a longer episode is cut, and the rest of it is not played
    :param vf_learning_rate: the critic's learning rate, or a schedule
    :param n_critic_updates: the critic's passes over each batch
    :param ent_coef: the weight of each step's entropy in the objective, or a schedule; None adapts
    :param max_grad_norm: clip the gradient to this norm; None does not clip
    :param use_masks: obey the env's ``action_masks()``, or the key "action_mask" of its observations
    :param workers: how many processes play the episodes, or an ``Executor`` such as Dask's; None plays them here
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
    #: By default a batch has this many steps over all envs, or ``batch_growth`` times the root of the steps so far.
    first_batch_steps: ClassVar[int] = 200
    batch_growth: ClassVar[float] = 2.0

    def __init__(
        self,
        policy: str | type[ActorCriticPolicy],
        env: GymEnv | VectorEnv | str,
        learning_rate: float | Schedule | None = None,
        *,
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
        batch_size: int | None = None,
        max_episode_steps: int | None = None,
        vf_learning_rate: float | Schedule = 5e-3,
        n_critic_updates: int = 2,
        ent_coef: float | Schedule | None = None,
        max_grad_norm: float | None = None,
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
        super().__init__(
            policy,
            env,
            device,
            use_masks,
            learning_rate=learning_rate,
            n_steps=n_steps,
            gamma=gamma,
            gae_lambda=gae_lambda,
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
        self.group_size = group_size
        self.discount_weights = discount_weights
        self.bootstrap_timeouts = bootstrap_timeouts
        self.normalize_advantage = normalize_advantage
        self.normalize_observations = normalize_observations
        self.batch_size = batch_size
        self.workers = workers
        self.max_episode_steps = max_episode_steps
        self.vf_learning_rate = vf_learning_rate
        self.n_critic_updates = n_critic_updates
        if _init_setup_model:
            self._setup_model()

    def train(self) -> None:
        """Update the policy from the batch just collected, and only then everything else that learns from it."""
        batch, learner = self.batch, self.learner
        assert batch is not None
        with learner.updating():
            batch.returns = self._returns(batch)  # G
            batch.baselines = learner.baseline_of(batch)  # b
            batch.advantages = batch.returns - batch.baselines  # G - b
            require_finite(batch.advantages, "the returns or the baseline, and so in the gradient")

            weights = batch.advantages
            if self.normalize_advantage:
                weights = weights / learner.weigher.advantage_scale(batch.advantages)
            if self.discount_weights:
                weights = weights * self.gamma**batch.times
            n_episodes = learner.weigher.episode_count(batch, self._batch_size())  # N

            figures = self._step_policy(batch, weights, n_episodes)
            figures |= learner.learn_from(batch, figures["entropy"])
        if learner.reward_level.has_changed(batch.rewards):
            self._forget_rewards()
        self._log_update(figures)

    def _returns(self, batch: Batch) -> np.ndarray:
        if batch.greedy is not None:
            batch.greedy.returns = self._returns(batch.greedy)
        rewards, lengths, gamma = batch.rewards, batch.lengths, float(self.gamma)
        final_values = self._critic().final_values(batch) if self.baseline == "value" else np.zeros(len(lengths))
        if self.gae_lambda == 1:
            batch.rewards_to_go = reward_to_go(rewards, lengths, gamma, final_values)
        else:
            values = self._critic().step_values(batch)
            batch.rewards_to_go = lambda_returns(rewards, values, lengths, gamma, self.gae_lambda, final_values)
        batch.returns_are_totals = self.returns == "total"
        if batch.returns_are_totals:
            return batch.for_each_step(batch.rewards_to_go[batch.first_steps])
        return batch.rewards_to_go

    def _step_policy(self, batch: Batch, weights: np.ndarray, n_episodes: float) -> dict[str, float]:
        """Let the optimizer ascend g, and return figures to log."""
        learning_rate = self._scheduled("learning_rate", DEFAULT_LEARNING_RATE * wind_down(self._share_of_run_left))
        update_learning_rate(self.policy.optimizer, learning_rate)
        last_to_first, size = np.arange(len(batch))[::-1].copy(), self.batch_size or len(batch)
        gradients = []
        for start in range(0, len(batch), size):
            gradients.append(self._gradient(batch, last_to_first[start : start + size], weights, n_episodes))
            if self.max_grad_norm is not None:
                th.nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
            self.policy.optimizer.step()
        return Gradient.figures(gradients, len(batch)) | {"learning_rate": learning_rate}

    def _gradient(self, batch: Batch, steps: np.ndarray, weights: np.ndarray, n_episodes: float) -> Gradient:
        """Leave these steps' share of -g in the parameters' ``grad``."""
        default_ent_coef = 0.0
        if self.normalize_advantage:  # the default is in units of the advantages' scale
            in_groups = (self.group_size or 1) > 1
            default_ent_coef = self.learner.pace.ent_coef(self.action_space, self._share_of_run_left, in_groups)
        ent_coef = self._scheduled("ent_coef", default_ent_coef)
        gradient = backpropagate(self.learner.agent, batch, steps, weights, n_episodes, ent_coef)
        if self.normalize_advantage:
            gradient.multiply_by(self.learner.weigher.guard(gradient.norm))
        return gradient

    def _critic(self) -> Critic:
        """The value baseline, with the present settings."""
        critic = self.learner.baseline
        assert isinstance(critic, Critic)
        critic.learning_rate, critic.n_passes = self._scheduled("vf_learning_rate"), self.n_critic_updates
        critic.gamma, critic.bootstrapped = self.gamma, bootstrapped_ends(self.bootstrap_timeouts, self.gamma)
        return critic

    def _batch_size(self) -> Plan:
        default_steps = self.learner.pace.batch_steps(self.first_batch_steps, self.batch_growth)
        size = batch_size(self.n_episodes, self.n_steps, default_steps, self.n_envs)
        return replace(size, group_size=self.group_size or 1, with_greedy=kind_of(self.baseline).uses_greedy_episodes)

    def _setup_lr_schedule(self) -> None:
        self.lr_schedule = FloatSchedule(DEFAULT_LEARNING_RATE if self.learning_rate is None else self.learning_rate)

    def _forget_rewards(self) -> None:
        self.learner.forget_rewards()
        if self.normalize_advantage:
            self.policy.optimizer.state.clear()

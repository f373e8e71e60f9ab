"""Everything beside the policy's weights that learns from batches: the baseline, the scales and the statistics."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import numpy as np
import torch as th
from stable_baselines3.common.policies import ActorCriticPolicy

from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.gradient.baselines import Baseline, BuiltInBaseline, GreedyBaseline, LeaveOneOutBaseline, MeanBaseline
from sb3_reinforce.gradient.critic import Critic
from sb3_reinforce.gradient.pace import Pace
from sb3_reinforce.gradient.scales import RewardLevel
from sb3_reinforce.gradient.step_sizes import StepSizes
from sb3_reinforce.gradient.weigher import Weigher
from sb3_reinforce.policies.catalogue import agent_of
from sb3_reinforce.policies.statistics import History, follow
from sb3_reinforce.support.resources import torch_threads
from sb3_reinforce.support.torch_private import unchecked_distributions

BASELINES: dict[str | None, Any] = {
    "value": Critic,
    "leave_one_out": LeaveOneOutBaseline,
    "mean": MeanBaseline,
    None: BuiltInBaseline,
    "greedy": GreedyBaseline,
}


def kind_of(choice: Baseline | str | None) -> Any:
    """A user's own baseline, or the class of that name."""
    return choice if isinstance(choice, Baseline) else BASELINES[choice]


class Learner:
    """:param is_new: whether the policy's weights have just been drawn"""

    def __init__(self, policy: ActorCriticPolicy, baseline: Baseline | str | None, is_new: bool) -> None:
        self.agent = agent_of(policy)
        self.weigher, self.reward_level, self.pace = Weigher(), RewardLevel(), Pace()
        self.step_sizes = StepSizes()
        self._histories: dict[str, History] = {}
        self._choice: object = object()
        self.use_baseline(baseline)
        if is_new and isinstance(self.baseline, BuiltInBaseline):
            self.baseline.forget()
        self._weights_began_here = is_new
        self._known_weights = self._checksum()

    def use_baseline(self, choice: Baseline | str | None) -> None:
        """Take a user's own baseline, or build the one of that name, unless it is in use."""
        if isinstance(choice, Baseline):
            self.baseline = choice
        elif choice != self._choice:
            kind = BASELINES[choice]
            self.baseline = Critic(self.agent) if kind is Critic else kind()
        self._choice = choice

    def baseline_of(self, batch: Batch) -> np.ndarray:
        values = np.asarray(self.baseline.values(batch), dtype=float)
        if values.shape != (len(batch),):
            name = type(self.baseline).__name__
            raise ValueError(f"{name}.values must give a number for each of the {len(batch)} steps, not shape {values.shape}")
        return values

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Neither NaN nor Ctrl-C may leave the policy half way through an update."""
        policy = self.agent.policy
        self._notice_other_weights()
        self._before = [(tensor, tensor.data.clone()) for tensor in (*policy.parameters(), *policy.buffers())]
        try:
            with torch_threads(1 if self.agent.is_small else th.get_num_threads()), unchecked_distributions():
                yield
        except BaseException:
            for tensor, values in self._before:
                tensor.data.copy_(values)
            raise
        finally:
            del self._before

    def learn_from(self, batch: Batch, entropy: float) -> dict[str, float]:
        """Called inside ``updating``, after the policy's step. It returns figures to log."""
        has_moved = any(not th.equal(tensor, values) for tensor, values in self._before)
        figures = self.baseline.update(batch) or {}
        self.pace.note_update(batch, entropy, self.agent.policy.action_space)
        if has_moved:  # without a step, nothing may change the actions
            for name, feed in self.agent.feeds(batch).items():
                follow(feed, self._histories.setdefault(name, History()), self._weights_began_here)
            self._known_weights = None
        return figures

    def forget_rewards(self) -> None:
        """The rewards have changed so much that what was measured of them would mislead."""
        self.weigher = Weigher(episodes_per_step=self.weigher.episodes_per_step)
        self.step_sizes = StepSizes()
        if isinstance(self.baseline, BuiltInBaseline):
            self.baseline.forget()

    def note_other_weights(self) -> None:
        """The weights were set from outside, so no change of the observation statistics may alter what they do."""
        self._weights_began_here, self._histories = False, {}

    def _notice_other_weights(self) -> None:
        """Before the first step, cloning or ``load_state_dict`` may have changed the weights without a word to us."""
        if self._known_weights is not None and self._known_weights != self._checksum():
            self.note_other_weights()

    def _checksum(self) -> float | None:
        matrices = [each for name, each in self.agent.policy.named_parameters() if each.ndim > 1 and "value_net" not in name]
        return None if self.agent.device.type == "meta" else sum(matrix.data.abs().sum().item() for matrix in matrices)

    def state_dict(self) -> dict[str, Any]:
        """Plain data and tensors. A user's own baseline is not in it: SB3 saves that among the model's arguments."""
        self._notice_other_weights()
        is_built_in = isinstance(self.baseline, BuiltInBaseline) and isinstance(self._choice, str)
        return {
            "baseline": {self._choice: self.baseline.state_dict()} if is_built_in else {},  # type: ignore[attr-defined]
            "step_sizes": asdict(self.step_sizes),
            "pace": asdict(self.pace),
            "weigher": asdict(self.weigher),
            "reward_level": asdict(self.reward_level),
            "histories": {name: history.as_plain_data() for name, history in self._histories.items()},
            "weights_began_here": self._weights_began_here,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """What ``state`` lacks starts afresh, and so does a baseline of another kind."""
        if isinstance(self.baseline, BuiltInBaseline) and self._choice in state.get("baseline", ()):
            self.baseline.load_state_dict(state["baseline"][self._choice])
        self.weigher = Weigher.from_state(state["weigher"])
        self.step_sizes = StepSizes(**state.get("step_sizes", {}))
        self.pace = Pace(**state.get("pace", {}))
        self.reward_level = RewardLevel(**state.get("reward_level", {}))
        self._histories = {name: History(**fields) for name, fields in state.get("histories", {}).items()}
        self._weights_began_here = state.get("weights_began_here", False)
        self._known_weights = self._checksum()

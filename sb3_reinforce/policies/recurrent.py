"""Policies with memory. Every sequence starts at its episode's start, so no state is stale and no gradient is cut short."""

import math
from typing import Any, ClassVar, Self

import numpy as np
import torch as th
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.torch_layers import MlpExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from sb3_reinforce.envs.masks import MASK
from sb3_reinforce.envs.spaces import parts
from sb3_reinforce.episodes.batch import time_steps
from sb3_reinforce.policies import numpy_layers
from sb3_reinforce.policies.acting import Memory, Network
from sb3_reinforce.policies.feed_forward import CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_reinforce.policies.prediction import predict_by_actor
from sb3_reinforce.policies.standardizer import box_shapes
from sb3_reinforce.support.torch_private import unchecked_distributions

#: The LSTMs' h and c, shape (layers, envs, lstm_hidden_size), and the last observation's numbers followed by a 1, shape
#: (1, envs, numbers + 1). All are 0 at an episode's start.
type State = tuple[Any, Any, Any]

#: The key of the changes' statistics.
CHANGES = "changes since the last step"


class MlpLstmPolicy(MlpPolicy):
    """An LSTM reads the features and each number's change since the last step. Both heads read those, and its output.

    The critic never trains the LSTM, so sb3-contrib's ``shared_lstm`` and ``enable_critic_lstm`` change nothing.
    """

    is_stock: ClassVar[bool] = True
    has_memory: ClassVar[bool] = True

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        lr_schedule: Schedule,
        *args: Any,
        lstm_hidden_size: int = 32,
        n_lstm_layers: int = 1,
        shared_lstm: bool = False,
        enable_critic_lstm: bool = True,
        lstm_kwargs: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        if set(lstm_kwargs or ()) - {"dropout"}:  # the policy stays in evaluation mode, where dropout is off
            raise ValueError(f"lstm_kwargs may hold only dropout, not {lstm_kwargs}")
        self.lstm_hidden_size, self.n_lstm_layers = lstm_hidden_size, n_lstm_layers
        shapes = box_shapes(observation_space)
        #: The parts whose changes are inputs: velocities are what observations most often lack.
        self.changing_keys = [key for key, shape in shapes.items() if len(shape) < 3 and key != MASK]
        self.n_changes = sum(math.prod(shapes[key]) for key in self.changing_keys)
        super().__init__(observation_space, action_space, lr_schedule, *args, **kwargs)

    def _build_mlp_extractor(self) -> None:
        n_inputs, size = self.features_dim + self.n_changes, self.lstm_hidden_size
        self.lstms = nn.ModuleList(nn.LSTM(size if layer else n_inputs, size) for layer in range(self.n_lstm_layers))
        lstm: Any
        for lstm in self.lstms:
            lstm.bias_hh_l0.requires_grad_(False).zero_()  # one bias is enough
            lstm.bias_ih_l0.data[size : 2 * size] = 1.0  # the forget gates start open
        self.mlp_extractor = MlpExtractor(n_inputs + size, self.net_arch, self.activation_fn, self.device)

    def _standardized_shapes(self) -> dict[Any, tuple[int, ...]]:
        return super()._standardized_shapes() | ({CHANGES: (self.n_changes,)} if self.n_changes else {})

    def _get_constructor_parameters(self) -> dict[str, Any]:
        own = {"lstm_hidden_size": self.lstm_hidden_size, "n_lstm_layers": self.n_lstm_layers}
        return super()._get_constructor_parameters() | own

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.lstms.train()  # cuDNN gives no gradient otherwise, and a single layer has no dropout
        return self

    def initial_state(self, n_envs: int = 1) -> State:
        shape = (self.n_lstm_layers, n_envs, self.lstm_hidden_size)
        return np.zeros(shape, np.float32), np.zeros(shape, np.float32), np.zeros((1, n_envs, self.n_changes + 1), np.float32)

    def _features_and_numbers(self, obs: Any) -> tuple[th.Tensor, th.Tensor]:
        features = self.actor_features(obs)
        pieces = [parts(obs)[key].reshape(len(features), -1) for key in self.changing_keys]
        return features, th.cat([features[:, :0], *pieces], dim=1)

    def _inputs(self, features: th.Tensor, changes: th.Tensor) -> th.Tensor:
        if self.standardizer is not None and self.n_changes:
            changes = self.standardizer.by_key[CHANGES](changes)
        return th.cat([features, changes.float()], dim=1)

    # Whole episodes: ``obs`` has their steps end to end, and ``lengths=None`` means that they are one episode.

    def unrolled(self, obs: Any, lengths: np.ndarray | None = None) -> th.Tensor:
        """What the heads read at each step."""
        features, numbers = self._features_and_numbers(obs)
        lengths = np.array([len(features)]) if lengths is None else lengths
        times = th.as_tensor(time_steps(lengths), device=features.device)
        episodes = th.as_tensor(np.repeat(np.arange(len(lengths)), lengths), device=features.device)
        inputs = self._inputs(features, (numbers - numbers.roll(1, dims=0)) * (times > 0)[:, None])
        padded = inputs.new_zeros(int(lengths.max()), len(lengths), inputs.shape[1]).index_put((times, episodes), inputs)
        for lstm in self.lstms:
            padded, _ = lstm(padded)
        return th.cat([inputs, padded[times, episodes]], dim=1)

    def value_of(self, latent: th.Tensor) -> th.Tensor:
        return self.value_net(self.mlp_extractor.forward_critic(latent.detach()))

    def get_distribution(self, obs: Any, lengths: np.ndarray | None = None) -> Distribution:
        return self.distribution_from(self.mlp_extractor.forward_actor(self.unrolled(obs, lengths)), obs)

    def predict_values(self, obs: Any, lengths: np.ndarray | None = None) -> th.Tensor:
        return self.value_of(self.unrolled(obs, lengths))

    def _both_heads(self, obs: Any) -> tuple[Distribution, th.Tensor]:
        return self.get_distribution(obs), self.predict_values(obs)

    # One step in each env

    def forward(self, obs: Any, state: State, episode_starts: th.Tensor | None = None, deterministic: bool = False) -> Any:  # type: ignore[override]
        """The actions, values, log-probabilities and the next state."""
        if episode_starts is not None:
            state = tuple(part * (episode_starts == 0)[:, None] for part in state)
        all_h, all_c, last = state
        features, numbers = self._features_and_numbers(obs)
        inputs = self._inputs(features, (numbers - last[0, :, :-1]) * last[0, :, -1:])
        x, new_h, new_c = inputs[None], [], []
        for layer, lstm in enumerate(self.lstms):
            x, (h, c) = lstm(x, (all_h[layer : layer + 1], all_c[layer : layer + 1]))
            new_h.append(h)
            new_c.append(c)
        latent = th.cat([inputs, x[0]], dim=1)
        state = th.cat(new_h), th.cat(new_c), nn.functional.pad(numbers, (0, 1), value=1.0)[None]
        with unchecked_distributions():
            distribution = self.distribution_from(self.mlp_extractor.forward_actor(latent), obs)
            actions = distribution.get_actions(deterministic)
            log_probs = distribution.log_prob(actions)
        return actions.reshape(-1, *self.action_space.shape or ()), self.value_of(latent), log_probs, state

    def numpy_network(self) -> Network:
        read, finish = numpy_layers.features(self), numpy_layers.head(self)
        cells, keys = [numpy_layers.lstm_cell(lstm) for lstm in self.lstms], self.changing_keys
        statistics = self.standardizer.by_key.get(CHANGES) if self.standardizer else None
        read_changes = numpy_layers.encoder(spaces.Space(), statistics)

        def step(observations: Any, memory: Memory) -> np.ndarray:
            inputs = read(observations)
            all_h, all_c, last = memory.state or self.initial_state(len(inputs))
            if keys:
                pieces = [parts(observations)[key].reshape(len(inputs), -1) for key in keys]
                numbers = np.concatenate([*pieces, np.ones((len(inputs), 1), np.float32)], axis=1)
                changes = (numbers[:, :-1] - last[0, :, :-1]) * last[0, :, -1:]
                inputs, last = np.concatenate([inputs, read_changes(changes)], axis=1), numbers[None]
            x = inputs
            for layer, cell in enumerate(cells):
                all_h[layer], all_c[layer] = cell(x, all_h[layer], all_c[layer])
                x = all_h[layer]
            memory.state = all_h, all_c, last
            return finish(np.concatenate([inputs, x], axis=1), observations)

        return step

    def predict(self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = False) -> Any:
        """The actions and the next state. ``state=None`` starts an episode in every env, and ``episode_start`` in some."""
        return predict_by_actor(self, observation, state, episode_start, deterministic)


class CnnLstmPolicy(MlpLstmPolicy, CnnPolicy):  # type: ignore[misc]
    """For images."""

    is_stock: ClassVar[bool] = True


class MultiInputLstmPolicy(MlpLstmPolicy, MultiInputPolicy):  # type: ignore[misc]
    """For Dict observations."""

    is_stock: ClassVar[bool] = True

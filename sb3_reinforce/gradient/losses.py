"""The two losses, as pure functions of tensors of shape ``(steps,)``. Each is a sum, so chunks of steps add up."""

import torch as th


def policy_loss(log_probs: th.Tensor, weights: th.Tensor, n_episodes: float) -> th.Tensor:
    """-(1/N) * sum of weight * log pi(a | s). With G - b as the weight, its gradient is -g: this is REINFORCE."""
    return -log_probs.dot(weights) / n_episodes


def value_loss(values: th.Tensor, returns: th.Tensor, scale: float, n_steps: int) -> th.Tensor:
    """(1/2) * the mean over ``n_steps`` steps of ((V - G) / scale)^2."""
    errors = values - returns
    return errors.dot(errors) / (2 * scale**2 * n_steps)

"""Returns, as pure functions.

A batch's episodes lie end to end: an array has one entry per step, shape ``(steps,)``, or one per episode, shape
``(episodes,)``. ``lengths`` gives each episode's number of steps. Nothing is padded.
"""

import numpy as np


def first_steps(lengths: np.ndarray) -> np.ndarray:
    """Where each episode begins, shape ``(episodes,)``."""
    return np.cumsum(lengths) - lengths


def time_steps(lengths: np.ndarray) -> np.ndarray:
    """Each step's t, counted from 0 within its episode, shape ``(steps,)``."""
    return np.arange(lengths.sum()) - np.repeat(first_steps(lengths), lengths)


def from_first_step(values: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """x[n,t] = x[n,0]. Applied to the reward-to-go, this is the total return."""
    return np.repeat(values[first_steps(lengths)], lengths)


def reward_to_go(rewards: np.ndarray, lengths: np.ndarray, gamma: float, final_values: np.ndarray) -> np.ndarray:
    """G[n,t] = r[n,t] + gamma * G[n,t+1], where G after episode n's last step is ``final_values[n]``."""
    returns = rewards.tolist()
    for first, length, following in zip(first_steps(lengths).tolist(), lengths.tolist(), final_values.tolist(), strict=True):
        for step in range(first + length - 1, first - 1, -1):
            following = returns[step] = returns[step] + gamma * following
    return np.array(returns)


def leave_one_out(returns: np.ndarray, lengths: np.ndarray, n_certain: int) -> np.ndarray:
    """b[n,t] = the mean of G[m,t] over the other episodes m, where an episode that has ended counts as 0.

    The first ``n_certain`` episodes were sure to be in the batch. Whether a later one is there depends on the lengths
    of those before it, so it would carry their actions into their own baseline: it serves only the episodes after it.
    """
    episodes = np.split(returns, first_steps(lengths)[1:])
    sums = np.zeros(lengths.max())
    for episode in episodes[:n_certain]:
        sums[: len(episode)] += episode
    means = [(sums[: len(episode)] - episode) / (n_certain - 1) for episode in episodes[:n_certain]]
    for n_before, episode in enumerate(episodes[n_certain:], start=n_certain):
        means.append(sums[: len(episode)] / n_before)
        sums[: len(episode)] += episode
    return np.concatenate(means)


def running_mean(mean: float | None, value: float, rate: float) -> float:
    """mean + rate * (value - mean), starting at the first value."""
    return float(value if mean is None else mean + rate * (value - mean))

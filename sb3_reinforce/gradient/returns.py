"""Returns, as pure functions.

A batch's episodes lie end to end: an array has one entry per step, shape ``(steps,)``, or one per episode, shape
``(episodes,)``. ``lengths`` gives each episode's number of steps. Nothing is padded.
"""

import numpy as np

from sb3_reinforce.episodes.batch import first_steps, time_steps


def reward_to_go(rewards: np.ndarray, lengths: np.ndarray, gamma: float, final_values: np.ndarray) -> np.ndarray:
    """G[n,t] = r[n,t] + gamma * G[n,t+1], where G after episode n's last step is ``final_values[n]``."""
    returns = rewards.tolist()
    for end, length, following in zip(np.cumsum(lengths).tolist(), lengths.tolist(), final_values.tolist(), strict=True):
        for step in reversed(range(end - length, end)):
            following = returns[step] = returns[step] + gamma * following
    return np.array(returns)


def leave_one_out(returns: np.ndarray, lengths: np.ndarray, is_certain: np.ndarray) -> np.ndarray:
    """b[n,t] = the mean of G[m,t] over the other episodes m, where an episode that has ended counts as 0.

    The certain episodes were sure to be in the batch. Whether another one is there depends on the lengths of those
    before it, so it would carry their actions into their own baseline: it serves only the uncertain ones after it.
    """
    episodes = np.split(returns, np.cumsum(lengths)[:-1])
    certain, uncertain = np.flatnonzero(is_certain).tolist(), np.flatnonzero(~is_certain).tolist()
    sums, means = np.zeros(lengths.max()), {}
    for n in certain:
        sums[: lengths[n]] += episodes[n]
    for n in certain:
        means[n] = (sums[: lengths[n]] - episodes[n]) / max(1, len(certain) - 1)
    for n_before, n in enumerate(uncertain, start=len(certain)):
        means[n] = sums[: lengths[n]] / n_before
        sums[: lengths[n]] += episodes[n]
    return np.concatenate([means[n] for n in range(len(lengths))])


def leave_one_out_in_groups(returns: np.ndarray, lengths: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """b[n,t] = the mean of G[m,t] over the other episodes m of n's group, where one that has ended counts as 0."""
    longest = np.zeros(groups.max() + 1, int)
    np.maximum.at(longest, groups, lengths)
    # Each pair of a group and a t has a cell, which adds up its returns.
    cells = np.repeat(first_steps(longest)[groups], lengths) + time_steps(lengths)
    n_others = np.repeat(np.bincount(groups)[groups] - 1, lengths)
    return (np.bincount(cells, returns)[cells] - returns) / n_others


def lambda_returns(
    rewards: np.ndarray, values: np.ndarray, lengths: np.ndarray, gamma: float, lambda_: float, final_values: np.ndarray
) -> np.ndarray:
    """G[n,t] = r[n,t] + gamma * ((1 - lambda) * V[n,t+1] + lambda * G[n,t+1]), with ``final_values`` for both at the end."""
    next_values = np.roll(values, -1)
    next_values[np.cumsum(lengths) - 1] = final_values
    return reward_to_go(rewards + gamma * (1 - lambda_) * next_values, lengths, gamma * lambda_, final_values)

"""Our algorithms in RL Baselines3 Zoo."""

from sb3_reinforce.zoo.registration import hyperparams_file, register

__all__ = ["hyperparams_file", "register"]

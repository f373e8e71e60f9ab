"""Our algorithms in RL Baselines3 Zoo."""

from sb3_reinforce.zoo.registration import hyperparams_file, register
from sb3_reinforce.zoo.tuned import tuned_model

__all__ = ["hyperparams_file", "register", "tuned_model"]

"""REINFORCE for Stable-Baselines3."""

from sb3_reinforce.natural import NaturalREINFORCE
from sb3_reinforce.reinforce import REINFORCE
from sb3_reinforce.vector_env import VectorEnvAdapter

__version__ = "0.1.0"
__all__ = ["REINFORCE", "NaturalREINFORCE", "VectorEnvAdapter"]

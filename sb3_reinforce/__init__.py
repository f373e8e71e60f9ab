"""REINFORCE for Stable-Baselines3."""

from sb3_reinforce.envs.masks import MaskInObservation
from sb3_reinforce.envs.vector import VectorEnvAdapter
from sb3_reinforce.episodes.batch import Batch
from sb3_reinforce.episodes.best import Episode
from sb3_reinforce.gradient.baselines import Baseline
from sb3_reinforce.natural import NaturalREINFORCE
from sb3_reinforce.reinforce import REINFORCE

__version__ = "0.1.0"
__all__ = ["REINFORCE", "Baseline", "Batch", "Episode", "MaskInObservation", "NaturalREINFORCE", "VectorEnvAdapter"]

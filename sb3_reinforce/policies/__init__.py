"""The networks: how they act, score actions and give values."""

from sb3_reinforce.policies.feed_forward import CnnPolicy, MlpPolicy, MultiInputPolicy

__all__ = ["CnnPolicy", "MlpPolicy", "MultiInputPolicy"]

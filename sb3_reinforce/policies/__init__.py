"""The networks: how they act, score actions and give values."""

from sb3_reinforce.policies.feed_forward import CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_reinforce.policies.recurrent import CnnLstmPolicy, MlpLstmPolicy, MultiInputLstmPolicy
from sb3_reinforce.policies.sets import SetPolicy

__all__ = ["CnnLstmPolicy", "CnnPolicy", "MlpLstmPolicy", "MlpPolicy", "MultiInputLstmPolicy", "MultiInputPolicy", "SetPolicy"]

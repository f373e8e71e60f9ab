"""The policies by name, and how one is built and served."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import Schedule

from sb3_reinforce.policies.agent import Agent
from sb3_reinforce.policies.feed_forward import CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_reinforce.policies.standardizer import attach_standardizer

POLICIES: dict[str, type[BasePolicy]] = {
    "MlpPolicy": MlpPolicy,
    "CnnPolicy": CnnPolicy,
    "MultiInputPolicy": MultiInputPolicy,
}
# The classes that programs for other algorithms pass, and ours that stands in for each.
STAND_INS = {
    "stable_baselines3.common.policies.ActorCriticPolicy": MlpPolicy,
    "stable_baselines3.common.policies.ActorCriticCnnPolicy": CnnPolicy,
    "stable_baselines3.common.policies.MultiInputActorCriticPolicy": MultiInputPolicy,
}
# Each batch comes from a new policy, and momentum from the old ones overshoots. Fused, a step takes a third of the time.
ADAM_KWARGS = {"betas": (0.0, 0.999), "eps": 1e-5, "fused": True}


def policy_class_of(policy: Any) -> type[ActorCriticPolicy]:
    found: Any = None
    if isinstance(policy, str):
        found = POLICIES.get(policy)
    elif isinstance(policy, type):
        found = STAND_INS.get(f"{policy.__module__}.{policy.__name__}", policy)
    if found is None or not issubclass(found, ActorCriticPolicy):
        raise ValueError(f"policy must be one of {', '.join(POLICIES)} or an ActorCriticPolicy class, not {policy!r}")
    return found


def build_policy(
    policy_class: type[ActorCriticPolicy],
    observation_space: spaces.Space,
    action_space: spaces.Space,
    lr_schedule: Schedule,
    policy_kwargs: dict[str, Any],
    use_sde: bool,
    standardized: bool,
) -> ActorCriticPolicy:
    if policy_class in (MlpPolicy, CnnPolicy) and isinstance(observation_space, spaces.Dict):
        raise ValueError(f"Dict observations need `MultiInputPolicy`, not {policy_class.__name__}")
    arguments = policy_kwargs | {"use_sde": use_sde}
    if issubclass(policy_class, MlpPolicy) and "optimizer_class" not in arguments:
        arguments.setdefault("optimizer_kwargs", dict(ADAM_KWARGS))
    try:
        policy = policy_class(observation_space, action_space, lr_schedule, **arguments)
    except TypeError as error:
        raise ValueError(f"policy_kwargs {policy_kwargs} do not suit {policy_class.__name__}: {error}") from error
    if standardized and isinstance(policy, MlpPolicy):
        policy.add_standardizer()
    elif standardized:
        attach_standardizer(policy)
    return policy


def agent_of(policy: ActorCriticPolicy) -> Agent:
    return Agent(policy)

"""The policies by name, and how one is built and served."""

from typing import Any

from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy, BasePolicy
from stable_baselines3.common.type_aliases import Schedule

from sb3_reinforce.envs.masks import MASK, choice_sizes, has_mask, is_only_masked
from sb3_reinforce.policies.agent import Agent
from sb3_reinforce.policies.feed_forward import CnnPolicy, MlpPolicy, MultiInputPolicy
from sb3_reinforce.policies.recurrent import CnnLstmPolicy, MlpLstmPolicy, MultiInputLstmPolicy
from sb3_reinforce.policies.recurrent_agent import RecurrentAgent
from sb3_reinforce.policies.set_agent import SetAgent
from sb3_reinforce.policies.sets import SetPolicy
from sb3_reinforce.policies.standardizer import attach_standardizer

POLICIES: dict[str, type[BasePolicy]] = {
    "MlpPolicy": MlpPolicy,
    "CnnPolicy": CnnPolicy,
    "MultiInputPolicy": MultiInputPolicy,
    "SetPolicy": SetPolicy,
    "MlpLstmPolicy": MlpLstmPolicy,
    "CnnLstmPolicy": CnnLstmPolicy,
    "MultiInputLstmPolicy": MultiInputLstmPolicy,
}
# The classes that programs for other algorithms pass, and ours that stands in for each.
STAND_INS = {
    "stable_baselines3.common.policies.ActorCriticPolicy": MlpPolicy,
    "stable_baselines3.common.policies.ActorCriticCnnPolicy": CnnPolicy,
    "stable_baselines3.common.policies.MultiInputActorCriticPolicy": MultiInputPolicy,
    "sb3_contrib.common.maskable.policies.MaskableActorCriticPolicy": MlpPolicy,
    "sb3_contrib.common.maskable.policies.MaskableActorCriticCnnPolicy": CnnPolicy,
    "sb3_contrib.common.maskable.policies.MaskableMultiInputActorCriticPolicy": MultiInputPolicy,
    "sb3_contrib.common.recurrent.policies.RecurrentActorCriticPolicy": MlpLstmPolicy,
    "sb3_contrib.common.recurrent.policies.RecurrentActorCriticCnnPolicy": CnnLstmPolicy,
    "sb3_contrib.common.recurrent.policies.RecurrentMultiInputActorCriticPolicy": MultiInputLstmPolicy,
}
# Each batch comes from a new policy, so Adam looks back only a little. With its usual second beta, one failure after a
# calm spell would move each weight by up to 30 rates. Fused, a step takes a third of the time.
ADAM_KWARGS = {"betas": (0.5, 0.95), "eps": 1e-5, "fused": True}


def policy_class_of(policy: Any) -> type[ActorCriticPolicy]:
    found: Any = None
    if isinstance(policy, str):
        found = POLICIES.get(policy)
    elif isinstance(policy, type):
        found = STAND_INS.get(f"{policy.__module__}.{policy.__name__}", policy)
    if found is None or not issubclass(found, ActorCriticPolicy):
        raise ValueError(f"policy must be one of {', '.join(POLICIES)} or an ActorCriticPolicy class, not {policy!r}")
    if hasattr(found, "_process_sequence"):  # sb3-contrib's recurrent classes take other arguments in every method
        raise ValueError(f"Derive {found.__name__} from sb3_reinforce.policies.MlpLstmPolicy, in place of sb3-contrib's class")
    return found


def build_policy(
    policy_class: type[ActorCriticPolicy],
    observation_space: spaces.Space,
    action_space: spaces.Space,
    lr_schedule: Schedule,
    policy_kwargs: dict[str, Any],
    use_sde: bool,
    standardized: bool,
    use_masks: bool,
) -> ActorCriticPolicy:
    if (
        policy_class in (MlpPolicy, CnnPolicy, MlpLstmPolicy, CnnLstmPolicy)
        and isinstance(observation_space, spaces.Dict)
        and not is_only_masked(observation_space)
    ):
        raise ValueError(f"Dict observations need `MultiInputPolicy` or `MultiInputLstmPolicy`, not {policy_class.__name__}")
    masked = use_masks and has_mask(observation_space, action_space)
    if masked:
        _check_can_mask(policy_class, observation_space, action_space)
    arguments: dict[str, Any] = policy_kwargs | {"use_sde": use_sde}
    if issubclass(policy_class, MlpPolicy) and "optimizer_class" not in arguments:
        arguments.setdefault("optimizer_kwargs", dict(ADAM_KWARGS))
    try:
        policy = policy_class(observation_space, action_space, lr_schedule, **arguments)
    except TypeError as error:
        raise ValueError(f"policy_kwargs {policy_kwargs} do not suit {policy_class.__name__}: {error}") from error
    if isinstance(policy, MlpPolicy):
        policy.switch_on(standardized, masked)
    elif standardized:
        attach_standardizer(policy)
    return policy


def _check_can_mask(policy_class: type, observation_space: Any, action_space: spaces.Space) -> None:
    if not issubclass(policy_class, MlpPolicy):
        raise ValueError(
            f"{policy_class.__name__} would ignore the env's action masks: derive it from a class of "
            "sb3_reinforce.policies, or pass use_masks=False"
        )
    space, n_options = observation_space[MASK], sum(choice_sizes(action_space))
    if not isinstance(space, spaces.Box | spaces.MultiBinary) or space.shape != (n_options,):
        raise ValueError(
            f"The action mask for {action_space} must be a MultiBinary or Box of shape ({n_options},), not {space}"
        )


def agent_of(policy: ActorCriticPolicy) -> Agent:
    if isinstance(policy, SetPolicy):
        return SetAgent(policy)
    return RecurrentAgent(policy) if isinstance(policy, MlpLstmPolicy) else Agent(policy)

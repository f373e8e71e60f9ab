"""A model's file may hold bytecode, which crashes any other version of Python that runs it."""

import io
import zipfile

import numpy as np
import pytest
from helpers import weights
from stable_baselines3.common.utils import LinearSchedule
from torch import nn

from sb3_reinforce import REINFORCE, NaturalREINFORCE


def saved_by_another_python(model):
    ours, theirs = io.BytesIO(), io.BytesIO()
    model.save(ours)
    with zipfile.ZipFile(ours) as source, zipfile.ZipFile(theirs, "w") as target:
        for name in source.namelist():
            target.writestr(name, "- Python: 3.11.7\n" if name == "system_info.txt" else source.read(name))
    return theirs


@pytest.mark.parametrize(
    ("kind", "name"),
    [(REINFORCE, "learning_rate"), (REINFORCE, "vf_learning_rate"), (REINFORCE, "ent_coef"), (NaturalREINFORCE, "target_kl")],
)
def test_with_a_lambda_it_acts_and_trains_once_that_is_passed_again(kind, name):
    model = kind("MlpPolicy", "CartPole-v1", seed=0, **{name: lambda left: 0.01 * left}).learn(1)
    file = saved_by_another_python(model)

    loaded = kind.load(file, "CartPole-v1")
    observations = model.batch.observations
    assert np.array_equal(*(each.predict(observations, deterministic=True)[0] for each in (model, loaded)))
    with pytest.raises(ValueError, match=f"{name} was a function from another version of Python"):
        loaded.learn(1)

    mended = kind.load(file, "CartPole-v1", **{name: lambda left: 0.01}).learn(1)
    assert np.abs(weights(mended) - weights(model)).max() > 0


def test_a_scripts_class_is_asked_for(algorithm):
    class Activation(nn.Module):
        def forward(self, inputs):
            return inputs.sin()

    policy_kwargs = {"activation_fn": Activation}
    model = algorithm("MlpPolicy", "CartPole-v1", policy_kwargs=policy_kwargs)
    file = saved_by_another_python(model)
    with pytest.raises(ValueError, match="policy_kwargs holds code from another version of Python"):
        algorithm.load(file)
    assert np.array_equal(weights(algorithm.load(file, custom_objects={"policy_kwargs": policy_kwargs})), weights(model))


def test_what_is_stored_by_name_needs_nothing(algorithm):
    settings = {"ent_coef": LinearSchedule(0.02, 0, 1), "policy_kwargs": {"activation_fn": nn.ReLU}}
    file = saved_by_another_python(algorithm("MlpPolicy", "CartPole-v1", **settings))
    assert algorithm.load(file, "CartPole-v1").learn(1).ent_coef(0.5) == pytest.approx(0.01)

"""The summary over several envs, against an example that is worked by hand."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_reinforce.experiments.aggregate import aggregate
from sb3_reinforce.experiments.contenders import Contender
from sb3_reinforce.experiments.runs import Run

# Normalised, a has 0.2 0.6 0.8 1 on X and 0.1 0.5 0.5 0.9 on Y; b has 0 0.2 0.4 0.4 and 0 0.3 0.5 1.
EXAMPLE = {"X": {"a": [2, 6, 8, 10], "b": [0, 2, 4, 4]}, "Y": {"a": [-190, -150, -150, -110], "b": [-200, -170, -150, -100]}}


def overall(finals):
    def runs(label, values):
        return [Run(Contender(label, "ppo", {}, ""), seed, [1], [1.0], [value]) for seed, value in enumerate(values)]

    return aggregate(
        {env: {label: runs(label, own) for label, own in each.items()} for env, each in finals.items()}, ["a", "b"], "b"
    )


def test_the_worked_example():
    a, b = overall(EXAMPLE).values()
    assert a.iqm == pytest.approx((0.5 + 0.5 + 0.6 + 0.8) / 4)
    assert b.iqm == pytest.approx((0.2 + 0.3 + 0.4 + 0.4) / 4)
    assert a.improvement == pytest.approx(((1.5 + 4 + 4 + 4) / 16 + (1 + 2.5 + 2.5 + 3) / 16) / 2)
    assert b.improvement is None
    assert a.profile(np.array([0, 0.5, 0.85, 1])).tolist() == [1, 4 / 8, 2 / 8, 0]


def test_the_interval_is_that_of_all_possible_resamples():
    a = overall(EXAMPLE)["a"]
    x, y = (np.array(list(itertools.product(column, repeat=4))) for column in a.scores.T)
    pooled = np.sort(np.hstack([np.repeat(x, len(y), axis=0), np.tile(y, (len(x), 1))]))
    assert a.interval == pytest.approx(np.percentile(pooled[:, 2:6].mean(axis=1), [2.5, 97.5]), abs=0.03)
    assert a.improvement_interval[0] < a.improvement < a.improvement_interval[1]


def test_seeds_are_drawn_within_each_env():
    a = overall({"X": {"a": [1] * 4, "b": [0] * 4}, "Y": {"a": [0] * 4, "b": [1] * 4}})["a"]
    assert a.interval == a.improvement_interval == (0.5, 0.5)


def test_only_seeds_that_finished_on_every_env_count():
    found = overall({"X": {"a": [1, 2, 3], "b": [0]}, "Y": {"a": [5, 5]}})
    assert list(found) == ["a"]
    assert found["a"].scores.tolist() == [[1 / 3, 0.5], [2 / 3, 0.5]]
    assert (found["a"].interval, found["a"].improvement) == (None, None)


@given(st.lists(st.integers(-9, 9), min_size=8, max_size=8), st.integers(1, 1000), st.integers(-1000, 1000))
def test_an_envs_units_do_not_matter(finals, scale, offset):
    x, y = np.reshape(finals, (2, 2, 2))
    plain, rescaled = (
        overall({"X": {"a": x[0], "b": x[1]}, "Y": {"a": z[0], "b": z[1]}})["a"] for z in (y, scale * y + offset)
    )
    assert (rescaled.iqm, rescaled.improvement) == pytest.approx((plain.iqm, plain.improvement))

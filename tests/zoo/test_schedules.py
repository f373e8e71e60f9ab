import pickletools

import cloudpickle
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sb3_reinforce.zoo import tuned_model
from sb3_reinforce.zoo.schedules import schedule_of


@given(st.floats(1e-6, 10), st.floats(0, 0.99), st.floats(0, 1))
def test_a_schedule_holds_and_then_falls_to_0(start, hold, elapsed):
    expected = start * min(1, (1 - elapsed) / (1 - hold))
    assert schedule_of(f"lin_{start}_from_{hold}")(1 - elapsed) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("text", ["lin_0.01", "lin_1e-2_from_0.7"])
def test_a_stored_schedule_needs_neither_the_zoo_nor_this_python(text):
    words = " ".join(str(argument) for _, argument, _ in pickletools.genops(cloudpickle.dumps(schedule_of(text))))
    assert [name for name in ("rl_zoo3", "sb3_reinforce", "cloudpickle") if name in words] == []


@pytest.mark.parametrize("text", ["lin_0.01_from_1", "lin_0.01_from_", "lin_-1", "lin_0.01_until_0.5"])
def test_a_bad_schedule_is_named(text):
    with pytest.raises(ValueError, match=text):
        tuned_model("reinforce", "CartPole-v1", learning_rate=text)

"""Hyperparameter files as people type them."""

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from sb3_reinforce.zoo import hyperparams_file, register
from sb3_reinforce.zoo.registration import OUR_ALGOS
from sb3_reinforce.zoo.settings import checked, find_entry
from sb3_reinforce.zoo.typed_text import parse_pairs, parse_value, read_yaml

register()

CLEAN = """\
CartPole-v1:
  n_timesteps: 1000
  learning_rate: 0.003
  n_episodes: 10
  baseline: null
  normalize_advantage: false
  policy_kwargs:
    net_arch: [8]
"""
VARIANTS = {
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "no-break spaces": CLEAN.replace(" ", "\xa0").encode(),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "accents": ("# réglé à la main\n" + CLEAN).encode(),
    "anchors": (
        CLEAN.replace("CartPole-v1:", "default: &base").replace("1000", "5") + "CartPole-v1:\n  <<: *base\n  n_timesteps: 1000"
    ).encode(),
    **{
        new: CLEAN.replace(old, new).encode()
        for old, new in [
            ("0.003", "3E-3"),
            ("0.003", "3e-3"),
            ("0.003", "'3e-3'"),
            ("0.003", "!!float 3e-3"),
            ("1000", "1e3"),
            ("1000", "1_000"),
            (": 10\n", ": 10.0\n"),
            (": 10\n", ": 010\n"),
            ("[8]", "[8.0]"),
            ("null", "None"),
            ("null", "none"),
            ("false", "False"),
            ("false", "no"),
        ]
    },
}


def read(path, content):
    path.write_bytes(content)
    return checked("reinforce", find_entry(path, "CartPole-v1")[1], str(path))


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_reads_as_the_clean_file(variant, tmp_path):
    expected = yaml.safe_load(CLEAN)["CartPole-v1"]
    assert repr(sorted(read(tmp_path / "file.yml", VARIANTS[variant]).items())) == repr(sorted(expected.items()))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN + "  n_episodes: 3\n", "line 9: duplicate key 'n_episodes'"),
        (CLEAN + CLEAN, "duplicate key 'CartPole-v1'"),
        (CLEAN + "  gama: 0.9\n", "'gama'. Did you mean 'gamma'"),
        (CLEAN + "  seed: 3\n", "seed is set by a flag"),
        (CLEAN + "gamma: 0.9\n", "'gamma' must be an env's name"),
        (CLEAN.replace("0.003", "0,003"), "learning_rate must be"),
        (CLEAN.replace("0.003", "lin_fast"), "learning_rate must be"),
        (CLEAN.replace(": 10\n", ": 2.5\n"), "n_episodes must be"),
        (CLEAN.replace("[8]", "[8"), "line 9"),
        (CLEAN.replace("  ", "\t"), "line 2"),
        (CLEAN.replace("CartPole", "Acrobot"), "no entry for CartPole-v1"),
        ("", "expected an entry"),
        ("\0", "not a text file"),
    ],
)
def test_a_bad_file_gets_one_line_with_the_file_and_the_cause(content, cause, tmp_path):
    with pytest.raises(ValueError, match=cause) as caught:
        read(tmp_path / "file.yml", content.encode())
    assert "file.yml" in str(caught.value)
    assert "\n" not in str(caught.value)


@given(st.floats(allow_nan=False, allow_infinity=False) | st.integers() | st.booleans() | st.none())
def test_a_printed_value_reads_back(value):
    assert parse_value(str(value)) == value


@pytest.mark.parametrize("algo", OUR_ALGOS)
def test_the_stock_zoo_reads_our_files_as_we_do(algo):
    assert yaml.safe_load(hyperparams_file(algo).read_bytes()) == read_yaml(hyperparams_file(algo))


BOMB = "x-0: &a0 [1,1,1,1,1,1,1,1,1,1]\n" + "".join(f"x-{i}: &a{i} [{','.join([f'*a{i - 1}'] * 10)}]\n" for i in range(1, 12))
MERGES = "x-0: &a0 {a: 1}\n" + "".join(f"x-{i}: &a{i} {{<<: [*a{i - 1}, *a{i - 1}, *a{i - 1}]}}\n" for i in range(1, 40))


@pytest.mark.parametrize(
    ("head", "value"),
    [("", "&a [*a]"), ("", "&a {b: *a}"), ("", "[" * 3000 + "]" * 3000), (BOMB, "*a11"), (MERGES, "*a39")],
    ids=["list in itself", "dict in itself", "deep", "aliases", "merges"],
)
def test_yaml_that_would_blow_up_gets_a_short_line(head, value, tmp_path):
    with pytest.raises(ValueError, match=r"file\.yml.*(nested too deeply|more than 100,000 values)") as caught:
        read(tmp_path / "file.yml", f"{head}default:\n  gamma: {value}\n".encode())
    assert len(str(caught.value)) < len(str(tmp_path)) + 100


@given(st.dictionaries(st.from_regex("[a-z_]+", fullmatch=True), st.integers() | st.text() | st.lists(st.booleans())))
def test_printed_pairs_read_back(settings):
    assert parse_pairs([f"{key}:{value!r}" for key, value in settings.items()], "flag") == settings

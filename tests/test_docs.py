"""The docs' Python examples and the scripts in ``examples/`` run, and the docs' links lead somewhere."""

import inspect
import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", filter(python_blocks, PAGES), ids=lambda page: page.name)
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in python_blocks(page):
        exec(compile(block, str(page), "exec"), names)
    assert len(names) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_every_argument_is_documented(algorithm):
    text = (ROOT / "docs" / "arguments.md").read_text("utf-8")
    names = inspect.signature(algorithm).parameters.keys() - {"policy", "env", "_init_setup_model"}
    assert [name for name in names if f"`{name}`" not in text] == []


def run_example(name, flags, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [name, *flags.split()])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_the_classic_recipe(monkeypatch, tmp_path, capsys):
    run_example("classic_recipe.py", "--episodes 40", monkeypatch, tmp_path)
    assert re.findall(r"Episode (\d+): mean score", capsys.readouterr().out) == ["20", "40"]
    assert "<svg" in Path("output/classic_recipe.svg").read_text()


def test_a_baseline_lowers_the_variance(monkeypatch, tmp_path, capsys):
    run_example("why_baselines.py", "--batches 20 --seeds 1 --steps 20", monkeypatch, tmp_path)
    total, to_go, *with_baselines = (
        float(figure.replace(",", "")) for figure in re.findall(r"variance ([\d,]+)", capsys.readouterr().out)
    )
    assert total > to_go > max(with_baselines)
    assert Path("output/why_baselines/why_baselines.png").is_file()


def test_the_routing_examples_train_and_give_a_plan(monkeypatch, tmp_path, capsys):
    run_example("tours.py", "--cities 6 --steps 1", monkeypatch, tmp_path)
    run_example("knapsack.py", "--steps 1", monkeypatch, tmp_path)
    assert re.fullmatch(r"A tour of length [\d.]+ is in tour.png\nItems \[.+\] are worth [\d.]+\n", capsys.readouterr().out)
    assert Path("tour.png").is_file()

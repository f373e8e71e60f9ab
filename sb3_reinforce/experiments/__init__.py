"""Tune algorithms and compare them, on one machine or many."""

from sb3_reinforce.experiments.comparison import Comparison, compare
from sb3_reinforce.experiments.tuning import Tuning, tune

__all__ = ["Comparison", "Tuning", "compare", "tune"]

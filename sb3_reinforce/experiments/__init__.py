"""Tune algorithms and compare them, on one machine or many."""

from sb3_reinforce.experiments.comparison import compare
from sb3_reinforce.experiments.results import Comparison, Comparisons
from sb3_reinforce.experiments.tuning import Tuning, Tunings, tune

__all__ = ["Comparison", "Comparisons", "Tuning", "Tunings", "compare", "tune"]

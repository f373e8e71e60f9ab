"""The parts of the gradient: returns, baselines, losses and the Fisher matrix."""

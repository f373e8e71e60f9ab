"""Spaces, masks and vector envs."""

"""The networks: how they act, score actions and give values."""

"""Files, processes and memory: nothing here is about reinforcement learning."""

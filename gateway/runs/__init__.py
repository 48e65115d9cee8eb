"""A run's life: start, fan-in, cancel, adoption and drain; and following runs and channels."""

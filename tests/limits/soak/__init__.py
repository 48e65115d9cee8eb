"""A long, light, mixed load that shows whether the gateway leaks: `python -m tests.limits.soak`."""

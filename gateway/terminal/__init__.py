"""The terminal client: `runwire run`, `tail` and `cancel`."""

"""Load tests: `make load` runs locust against a gateway behind nginx."""

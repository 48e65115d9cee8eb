"""Coverage-guided fuzzing of the parsers, and generated requests to the API: `make fuzz`."""

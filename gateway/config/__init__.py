"""Settings: their types, how a file is read, and the rules that span keys."""

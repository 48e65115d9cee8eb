"""Two nodes behind nginx under faults, and a checker of what their readers got."""

"""LangGraph servers: their threads, and the driver of their runs."""

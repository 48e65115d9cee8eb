"""Route `langgraph`: its path is the `apiUrl` of the official SDKs."""

"""HTTP towards callers: the server, authentication, the native API and the routes."""

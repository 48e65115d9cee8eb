"""Talking to backends: the transport, and the drivers that start, re-join and cancel."""

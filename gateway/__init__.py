"""Runwire: a streaming gateway between browsers and AI backends."""

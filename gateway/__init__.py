"""Runwire: a streaming gateway between browsers and AI backends."""

__version__ = "0.1.0"

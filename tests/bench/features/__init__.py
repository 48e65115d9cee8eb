"""Runwire's features, each timed on a small input and on one ten times as large.

A feature is a function of the generator and of one that makes a Rig for a relay.
"""

from tests.bench.features import clients, requests, streams

FEATURES = streams.FEATURES | requests.FEATURES | clients.FEATURES

"""Real servers and programs for the tests. Everything here is synchronous and stays on loopback."""

from tests.support.browser import chromium
from tests.support.environments import node_modules, python_env, shared_data
from tests.support.gateway import MODES, Gateway
from tests.support.nginx import Nginx
from tests.support.processes import ROOT, Process, free_port, require, wait_until
from tests.support.redis import RedisServer
from tests.support.sse import Frame, Stream, events_of, parse_sse, text_of
from tests.support.upstream import Call, MockUpstream, numbered_text

__all__ = [
    "MODES",
    "ROOT",
    "Call",
    "Frame",
    "Gateway",
    "MockUpstream",
    "Nginx",
    "Process",
    "RedisServer",
    "Stream",
    "chromium",
    "events_of",
    "free_port",
    "node_modules",
    "numbered_text",
    "parse_sse",
    "python_env",
    "require",
    "shared_data",
    "text_of",
    "wait_until",
]

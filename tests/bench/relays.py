"""How each relay is installed and started."""

import contextlib
import json
import platform
import re
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tests.bench import scripts
from tests.bench.machine import RELAY_CORE, on_core
from tests.support import (
    Gateway,
    Process,
    RedisServer,
    free_port,
    node_modules,
    python_env,
    require,
)
from tests.support.environments import run

PEERS = Path(__file__).with_name("peers")


@dataclass
class Relay:
    port: int
    pid: int
    redis: RedisServer | None = None
    script: scripts.Script = field(default_factory=scripts.OPENAI.native)
    warm_up_runs: int = 50

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"


@contextlib.contextmanager
def runwire(generator, **settings):
    """Every setting has its default, so limits, expiry and the log are on."""
    upstreams = {"chat": {"dialect": "openai", "url": f"{generator.url}/v1"}}
    config = {"auth": {"mode": "header", "trusted_proxies": ["127.0.0.1"]}, **settings}
    config["upstreams"] = upstreams | settings.get("upstreams", {})
    with on_core(RELAY_CORE):
        gateway = Gateway(config)
    with gateway:
        yield Relay(gateway.port, gateway.pid)


@contextlib.contextmanager
def runwire_on_redis(generator, **settings):
    with RedisServer() as redis, runwire(generator, store={"url": redis.url}, **settings) as relay:
        relay.redis = redis
        yield relay


@contextlib.contextmanager
def _serving(command, port, env=None, **details):
    with on_core(RELAY_CORE):
        process = Process(command, env=env)
    with process:
        process.wait_for_port(port)
        yield Relay(port, process.pid, **details)


def _python_peer(file):
    def start(generator):
        python, port = python_env(PEERS / "requirements.txt") / "python", free_port()
        return _serving([python, PEERS / file, port, f"{generator.url}/v1"], port)

    return start


@contextlib.contextmanager
def node(generator):
    script, port = node_modules(PEERS / "node").with_name("relay.mjs"), free_port()
    # Room for a long log in one message, which is how resumable-stream replays.
    with RedisServer("--client-output-buffer-limit", "pubsub 0 0 0") as redis:
        command = [require("node"), script, port, f"{generator.url}/v1", redis.url]
        # V8 needs thousands of runs to reach full speed; cold, it starts half as many a second.
        env = {"NODE_ENV": "production"}
        with _serving(command, port, env, redis=redis, warm_up_runs=5000) as relay:
            yield relay


def litellm(generator):
    port, config = free_port(), generator.folder / "litellm.yaml"
    model = {"model": "openai/m1", "api_base": f"{generator.url}/v1", "api_key": "unused"}
    key = "sk-benchmark-on-loopback"
    settings = {
        "model_list": [{"model_name": "m1", "litellm_params": model}],
        "litellm_settings": {"telemetry": False},
        "general_settings": {"master_key": key},
    }
    config.write_text(json.dumps(settings))
    program = python_env(PEERS / "litellm.txt") / "litellm"
    command = [program, "--config", config, "--host", "127.0.0.1", "--port", port]
    # Without the LOCAL settings it would fetch tables from the internet as it starts.
    offline = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "BLOG_POSTS", "POLICY_TEMPLATES")
    env = {f"LITELLM_LOCAL_{table}": "True" for table in offline}
    env |= {"LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR", "NO_PROXY": "127.0.0.1"}
    headers = {"Authorization": f"Bearer {key}"}
    request = scripts.request("/v1/chat/completions", scripts.OPENAI.input, headers)
    script = scripts.OPENAI.script(request, b"[DONE]")
    return _serving(command, port, env, script=script, warm_up_runs=8)


def _nginx(generator, server, listen="", module=""):
    port, folder = free_port(), generator.folder
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    config = folder / "nginx.conf"
    config.write_text(f"""
        {module} daemon off; worker_processes 1; pid {folder}/nginx.pid;
        events {{ worker_connections 19000; }}
        http {{
            {"".join(f"{kind}_temp_path {folder}/{kind};" for kind in kinds)}
            access_log off; keepalive_requests 1000000;
            upstream mock {{ server 127.0.0.1:{generator.port}; keepalive 100; }}
            proxy_http_version 1.1; proxy_set_header Connection ""; proxy_buffering off;
            server {{ listen 127.0.0.1:{port} backlog=4096 {listen}; {server} }}
        }}""")
    return [require("nginx"), "-e", "stderr", "-c", config], port


_PASS = "location / { proxy_pass http://mock; }"


def nginx(generator):
    script = scripts.OPENAI.script(scripts.OPENAI.native().request, b"[DONE]")
    return _serving(*_nginx(generator, _PASS), script=script)


def nchan(generator):
    """Nchan fetches nothing and parses nothing: it is sent events that are ready for readers."""
    modules = re.search(r"--modules-path=(\S+)", run(["sh", "-c", f"{require('nginx')} -V 2>&1"]))
    server = """location /events {
        nchan_pubsub; nchan_channel_id run; nchan_message_buffer_length 100000; }"""
    post = scripts.request("/events", {"type": "text", "content": scripts.STAMP}, {})
    post = post.replace(b"text/event-stream", b"text/plain")
    script = scripts.Script(scripts.request("/events"), b"", b"", post, b"")
    module = f"load_module {modules[1]}/ngx_nchan_module.so;"
    return _serving(*_nginx(generator, server, module=module), script=script, warm_up_runs=0)


@contextlib.contextmanager
def tls_in_front(generator, certificates):
    """Yield the HTTPS URL of the mock upstream, behind an nginx on the load's core."""
    files = (
        f"ssl_certificate {certificates.cert_file}; ssl_certificate_key {certificates.key_file};"
    )
    command, port = _nginx(generator, f"ssl_protocols TLSv1.3; {files} {_PASS}", listen="ssl")
    with Process(command) as process:
        process.wait_for_port(port)
        yield f"https://127.0.0.1:{port}"


RELAYS = {
    "runwire": runwire,
    "runwire-at-once": partial(runwire, server={"read_interval": 0}),
    "runwire-redis": runwire_on_redis,
    "fastapi": _python_peer("fastapi_relay.py"),
    "node": node,
    "aiohttp": _python_peer("aiohttp_relay.py"),
    "litellm": litellm,
    "nginx": nginx,
    "nchan": nchan,
}


def install(names):
    """Install ahead of time, so that no measured step waits for it."""
    files = {"fastapi": "requirements.txt", "aiohttp": "requirements.txt", "litellm": "litellm.txt"}
    for file in {files[name] for name in names if name in files}:
        python_env(PEERS / file)
    if "node" in names:
        node_modules(PEERS / "node")


def versions():
    pins = "".join((PEERS / file).read_text() for file in ("requirements.txt", "litellm.txt"))
    found = dict(re.findall(r"([\w-]+)\S*==(\S+)", pins))
    found |= json.loads((PEERS / "node/package.json").read_text())["dependencies"]
    shown = (
        "fastapi",
        "sse-starlette",
        "httpx",
        "aiohttp",
        "uvloop",
        "resumable-stream",
        "litellm",
    )
    programs = {"Node": "node", "Redis": "redis-server", "nginx": "nginx"}
    return {
        "Python": platform.python_version(),
        **{name: _version_of(program) for name, program in programs.items()},
        **{name: found[name] for name in shown},
    }


def _version_of(program):
    return re.search(r"\d+\.\d+\.\d+", run(["sh", "-c", f"{require(program)} -v 2>&1"]))[0]

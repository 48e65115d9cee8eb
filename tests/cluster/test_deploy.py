"""The files in deploy/ agree with each other and with the gateway."""

import re
import subprocess
import sys
import tomllib

from gateway.config.settings import Server
from tests.support import ROOT, RedisServer

DEPLOY = ROOT / "deploy"
COMPOSE = (DEPLOY / "compose.yaml").read_text()


def runwire(*arguments):
    command = [sys.executable, "-m", "gateway", *arguments]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=60)


def test_the_compose_nodes_have_a_valid_configuration_that_trusts_only_nginx():
    done = runwire("check", "--config", DEPLOY / "compose.toml")
    assert done.returncode == 0, done.stderr
    config = tomllib.loads((DEPLOY / "compose.toml").read_text())
    assert config["auth"]["trusted_proxies"] == re.findall(r"ipv4_address: (.*)", COMPOSE)[:1]


def test_compose_points_the_shipped_nginx_configuration_at_both_nodes():
    script = re.search(r"sed '(.*)'", COMPOSE)[1]
    edited = subprocess.check_output(["sed", script, DEPLOY / "nginx.conf"], text=True)
    nodes = re.findall(r"ipv4_address: (.*)", COMPOSE)[1:]
    assert re.findall(r"server ([\d.]+):8000 [^;]*;", edited) == nodes


def test_supervisors_wait_longer_than_the_drain():
    unit = (DEPLOY / "runwire@.service").read_text()
    waits = re.findall(r"(?:TimeoutStopSec=|stop_grace_period: )(\d+)", unit + COMPOSE)
    assert len(waits) == 2
    assert min(map(int, waits)) >= Server().drain + 15


def test_the_gateway_does_not_start_on_a_redis_that_evicts(tmp_path):
    with RedisServer("--maxmemory-policy", "allkeys-lru") as redis:
        config = tmp_path / "runwire.toml"
        config.write_text(f'demo = true\nauth.mode = "local"\nstore.url = "{redis.url}"\n')
        done = runwire("serve", "--config", config, "--bind", "127.0.0.1:0")
    assert done.returncode != 0
    assert "maxmemory-policy noeviction" in done.stderr
    assert "Traceback" not in done.stdout + done.stderr

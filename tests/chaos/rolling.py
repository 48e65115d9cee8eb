"""A rolling restart under locust load, with runs that are all shorter than `drain`."""

import json
import signal
import sys
import time
from pathlib import Path

from tests.chaos.rig import Rig
from tests.support import Process

_DRAIN = 10


def roll(users, rounds, take_out):
    """Restarts each node `rounds` times. Gives locust's tally and its output."""
    with Rig(drain=_DRAIN) as rig:
        tally_file = rig.nginx.folder / "tally.json"
        command = [
            *(sys.executable, "-m", "locust", "-f", Path(__file__).with_name("locustfile.py")),
            *("--headless", "--only-summary", "--host", rig.nginx.url, "--stop-timeout", 60),
            *("--users", users, "--spawn-rate", users / 2, "--run-time", 60 * rounds + 60),
        ]
        env = {
            "CA_FILE": rig.nginx.ca_file,
            "TALLY_FILE": tally_file,
            "LOGIN": f"{rig.nginx.users[0]}:{rig.nginx.password}",
        }
        with Process(command, env={name: str(value) for name, value in env.items()}) as locust:
            for node in rig.nodes * rounds:
                _wait_for_load(node, locust)
                _restart(rig.nginx, node, take_out)
            locust.send_signal(signal.SIGTERM)
            locust.wait(90)
        return json.loads(tally_file.read_text()) | {"restarts": 2 * rounds}, locust.output


def _wait_for_load(node, locust):
    def ended():
        return node.output.count("run ended")

    before = ended()
    locust.wait_until(lambda: ended() > before, "the node had served a run")


def _restart(nginx, node, take_out):
    config = nginx.folder / "nginx.conf"
    whole = config.read_text()
    if take_out:
        _reload(nginx, config, whole.replace(f":{node.port} ", f":{node.port} down "))
    node.terminate()
    assert node.wait() == 0, node.output[-4000:]
    node.start()
    if take_out:
        _reload(nginx, config, whole)


def _reload(nginx, config, text):
    config.write_text(text)
    nginx.process.send_signal(signal.SIGHUP)
    time.sleep(1)  # as the procedure in docs/operations.md has it

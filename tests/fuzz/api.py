"""Schemathesis against a gateway of its own, by that gateway's /openapi.json."""

import os
import subprocess
from pathlib import Path

from tests.support import Gateway, MockUpstream, python_env

HERE = Path(__file__).parent


def fuzz(folder, seconds, seed):
    program = python_env(HERE / "schemathesis.txt") / "schemathesis"
    with MockUpstream() as upstream:
        upstream.route("/*", _answer)
        upstreams = {
            "chat": {"dialect": "chat", "url": f"{upstream.url}/chat"},
            "task": {"dialect": "task", "url": f"{upstream.url}/task"},
        }
        with Gateway({"upstreams": upstreams}) as gateway:
            return subprocess.run(
                [
                    *(program, "run", f"{gateway.url}/openapi.json", "--no-color"),
                    *("--max-time", str(seconds), "--seed", str(seed), "--checks", "all"),
                    *("--max-examples", "300"),
                    # It never ends. Its cursor has a target of its own.
                    *("--exclude-path", "/v1/channels/{name}/events"),
                    # No schema can say which cursors, upstreams and keys are good ones just now.
                    *("--exclude-checks", "positive_data_acceptance"),
                ],
                env=os.environ | {"SCHEMATHESIS_HOOKS": str(HERE / "hooks.py")},
                cwd=folder,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                errors="replace",
                timeout=seconds + 300,
            )


def _answer(call):
    call.event({"type": "text", "content": "a"})
    call.event({"type": "done"}, "result")

"""A program that uses an SDK. It takes one JSON job per line and answers with one line."""

import json
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).parent


class Worker:
    """Kept for a whole module, since importing an SDK takes longer than using it."""

    def __init__(self, interpreter, program):
        env = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
        env.pop("PYTHONDONTWRITEBYTECODE", None)  # or each start compiles the whole SDK again
        self._process = subprocess.Popen(
            [interpreter, HERE / "programs" / program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=env,
            encoding="utf-8",
        )

    def __enter__(self):
        return self

    def __exit__(self, *exc_info):
        self._process.kill()
        self._process.communicate()

    def __call__(self, job, **arguments):
        print(json.dumps({"job": job, **arguments}), file=self._process.stdin, flush=True)
        answer = self._process.stdout.readline()
        assert answer, "the program ended: its error is in the captured stderr"
        return json.loads(answer)

"""One command from start to exit status."""

import contextlib
import io
import json
import os
import shlex
import sys
from collections.abc import Callable
from typing import Any

from gateway.events import Complete
from gateway.terminal.connection import Connection, GatewayError
from gateway.terminal.screen import Screen
from gateway.terminal.views import JsonView, TextView, write_json_lines

__all__ = ["Connection", "cancel", "follow"]

_ENDINGS = {"completed": 0, "failed": 1, "cancelled": 3, "interrupted": 4}
_NO_ANSWER, _CTRL_C, _BROKEN_PIPE = 5, 130, 141


def follow(connection: Connection, format: str, target: str | dict[str, Any]) -> int:
    """Show the run that `target` names or starts."""

    def work(screen: Screen) -> int:
        view = TextView(screen) if format == "text" else JsonView()
        for batch in connection.follow(target):
            view.show(batch)
        end = batch[-1].event
        assert isinstance(end, Complete)
        return _ENDINGS[end.status]

    return _supervise(connection, work)


def cancel(connection: Connection, format: str, run_id: str) -> int:
    def work(screen: Screen) -> int:
        run = connection.cancel(run_id)
        if format == "json":
            write_json_lines([json.dumps(run).encode()])
        elif run["status"] in ("completed", "failed", "interrupted"):
            screen.write(f"{run_id} had already ended: {run['status']}\n", None, aside=False)
        else:
            screen.write(f"{run_id} cancelled\n", None, aside=False)
        return 0

    return _supervise(connection, work)


def _supervise(connection: Connection, work: Callable[[Screen], int]) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    screen = Screen()
    connection.on_drop = lambda cause: screen.say(f"Reconnecting: {cause}", "yellow")
    try:
        with contextlib.closing(connection), contextlib.ExitStack() as stack:
            stack.callback(screen.settle)
            return work(screen)
    except GatewayError as error:
        screen.say(str(error), "red")
        return _NO_ANSWER
    except KeyboardInterrupt:
        if run_id := connection.run_id:
            which = shlex.join([run_id, "--url", connection.address])
            screen.say(f"The run goes on.\n  runwire tail {which}\n  runwire cancel {which}")
        return _CTRL_C
    except OSError as error:
        # Python flushes standard output once more as it exits, and would complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return _BROKEN_PIPE
        screen.say(f"The output cannot be written: {error.strerror}.", "red")
        return _NO_ANSWER

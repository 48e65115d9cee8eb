"""The commands and their options. What they need to work is imported only once they run."""

import json
import re
import sys
from collections.abc import Callable
from typing import Any, NoReturn

import click

_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):[ \t]*([\t -~]*?)\s*", re.ASCII)
_AN_OBJECT = """it must be a JSON object, as in '{"message": "Hello"}'"""
_EXIT_STATUS = (
    "Exit status: 0 completed, 1 failed, 2 bad usage, 3 cancelled, 4 interrupted, "
    "5 the gateway refused or could not be reached, 130 left with Ctrl-C."
)

Headers = list[tuple[str, str]]


def _parse_url(_context: click.Context, _option: click.Parameter, text: str) -> str:
    import httpx

    text = text.strip()
    try:
        url = httpx.URL(text if "://" in text else f"http://{text}")
        url.host.encode("idna")  # as the socket will
        if url.scheme in ("http", "https") and url.host and 0 <= (url.port or 0) < 65536:
            return str(url)
    except (httpx.InvalidURL, ValueError):
        pass
    raise click.BadParameter("it must look like http://127.0.0.1:8000")


def _parse_headers(
    _context: click.Context, _option: click.Parameter, texts: tuple[str, ...]
) -> Headers:
    matches = [match for text in texts if (match := _HEADER.fullmatch(text))]
    if len(matches) < len(texts):
        # The text is not quoted, since it may be a credential.
        raise click.BadParameter("it must look like 'Name: value', in ASCII")
    return [(match[1], match[2]) for match in matches]


def _parse_input(context: click.Context, option: click.Parameter, text: str) -> Any:
    source: str | bytes = text
    if text == "-" or text.startswith("@"):
        source = click.File("rb").convert(text.removeprefix("@"), option, context).read()
    try:
        value = json.loads(source)
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"{_AN_OBJECT} ({error})") from None
    if not isinstance(value, dict):
        raise click.BadParameter(_AN_OBJECT)
    return value


def _parse_run_id(_context: click.Context, _argument: click.Parameter, text: str) -> str:
    if not text.strip():  # as from a shell variable that is not set
        raise click.BadParameter("it is empty")
    return text.strip()


def _connection_options(command: Callable[..., None]) -> Callable[..., None]:
    url = click.option(
        "--url",
        default="http://127.0.0.1:8000",
        envvar="RUNWIRE_URL",
        show_default=True,
        show_envvar=True,
        callback=_parse_url,
        help="The gateway.",
    )
    header = click.option(
        "--header",
        "-H",
        "headers",
        multiple=True,
        metavar="'NAME: VALUE'",
        callback=_parse_headers,
        help="Send this header; repeatable.",
    )
    patience = click.option(
        "--retry-for",
        type=click.FloatRange(min=0),
        default=120,
        metavar="SECONDS",
        show_default=True,
        help="How long to keep trying once the connection is lost.",
    )
    return url(header(patience(command)))


_format_option = click.option(
    "--format",
    type=click.Choice(["text", "json"]),
    default=lambda: "text" if sys.stdout.isatty() else "json",
    help="Default: text on a terminal, and one JSON event per line in a pipe.",
)


@click.command(epilog=_EXIT_STATUS)
@click.argument("upstream")
@click.option(
    "--input",
    default="{}",
    metavar="JSON",
    callback=_parse_input,
    help="What the upstream is sent: JSON, @FILE, or - for standard input.",
)
@click.option("--channel", help="Put the run in this channel.")
@click.option("--key", help="Join the run that has this key, if there is one.")
@click.option("--force", is_flag=True, help="Replace the run that has this key.")
@_format_option
@_connection_options
def run(url: str, headers: Headers, retry_for: float, format: str, **body: Any) -> NoReturn:
    """Start a run on UPSTREAM and follow it to its end."""
    from gateway.terminal import session

    given = {name: value for name, value in body.items() if value not in (None, False)}
    sys.exit(session.follow(session.Connection(url, headers, retry_for), format, given))


@click.command(epilog=_EXIT_STATUS)
@click.argument("run_id", callback=_parse_run_id)
@_format_option
@_connection_options
def tail(run_id: str, url: str, headers: Headers, retry_for: float, format: str) -> NoReturn:
    """Show a run from its start and follow it to its end."""
    from gateway.terminal import session

    sys.exit(session.follow(session.Connection(url, headers, retry_for), format, run_id))


@click.command()
@click.argument("run_id", callback=_parse_run_id)
@_format_option
@_connection_options
def cancel(run_id: str, url: str, headers: Headers, retry_for: float, format: str) -> NoReturn:
    """Stop a run, and its upstream with it."""
    from gateway.terminal import session

    sys.exit(session.cancel(session.Connection(url, headers, retry_for), format, run_id))

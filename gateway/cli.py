"""The `runwire` command. Each subcommand imports what it needs, so that the others start fast."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from gateway import __version__
from gateway.terminal.commands import cancel, run, tail

if TYPE_CHECKING:
    from gateway.config.settings import Config

_config_option = click.option(
    "--config",
    "-c",
    "path",
    type=click.Path(path_type=Path),
    envvar="RUNWIRE_CONFIG",
    show_envvar=True,
    help="The configuration, a TOML file.",
)


@click.group(commands=[run, tail, cancel], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="runwire")
def main() -> None:
    """A streaming gateway that keeps AI runs alive and lets any SSE client resume them."""


@main.command()
@_config_option
@click.option(
    "--upstream",
    "upstreams",
    multiple=True,
    metavar="NAME=DIALECT:URL",
    help="Adds an upstream, with routes at /api/NAME/PROTOCOL. Repeatable.",
)
@click.option("--bind", metavar="HOST:PORT", help="Overrides server.bind and PORT.")
def serve(path: Path | None, upstreams: Sequence[str], bind: str | None) -> None:
    """Serve the gateway. With no file and no upstream, serve the demo."""
    config = _load(path, upstreams, bind)
    from gateway import app
    from gateway.errors import Refusal

    try:
        app.run(config)
    except Refusal as refusal:
        raise click.ClickException(refusal.message) from None


@main.command()
@_config_option
def check(path: Path | None) -> None:
    """Check a configuration file, and name every fault in it."""
    if path is None:
        raise click.UsageError("Name the file with --config or RUNWIRE_CONFIG.")
    config = _load(path, (), None)
    counts = f"upstreams: {len(config.upstreams)}, routes: {len(config.routes)}"
    click.echo(f"{path}: ok (auth: {config.auth.mode}, {counts})")


def _load(path: Path | None, upstreams: Sequence[str], bind: str | None) -> "Config":
    from gateway.config.files import ConfigError
    from gateway.config.loading import load

    try:
        return load(path, upstreams, bind, _check_store)
    except ConfigError as error:
        for fault in error.faults:
            printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in fault)
            click.echo(f"{path or 'runwire'}: {printable}", err=True)
        sys.exit(2)


def _check_store(config: "Config") -> Iterator[str]:
    if config.store.url != "memory":
        from gateway.store.redis.url import parse

        try:
            parse(config.store.url)
        except ValueError as error:
            yield f"store.url: {error}"

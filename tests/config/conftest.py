import pytest
from click.testing import CliRunner

from gateway.cli import main


@pytest.fixture(autouse=True)
def file(tmp_path, monkeypatch):
    """runwire.toml, in the working directory, with an environment that is known."""
    monkeypatch.chdir(tmp_path)
    for name in ("PORT", "RUNWIRE_CONFIG", "UNSET"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-SECRET")
    return tmp_path / "runwire.toml"


@pytest.fixture
def runwire():
    """Runs a command in this process; gives its exit status and its lines."""

    def run(*arguments):
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        return result.exit_code, result.output.splitlines()

    return run


@pytest.fixture
def check(file, runwire):
    def run(content):
        file.write_bytes(content if isinstance(content, bytes) else content.encode())
        return runwire("check", "--config", file.name)

    return run

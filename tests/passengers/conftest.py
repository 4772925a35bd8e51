import pytest
from threadpoolctl import threadpool_limits
from typer.testing import CliRunner

from training.cli import app


@pytest.fixture
def train(tmp_path, monkeypatch):
    """`edge-train` in this process and in a scratch folder. A user's mistake is raised."""
    monkeypatch.chdir(tmp_path)

    def run(command):
        with threadpool_limits(1):
            result = CliRunner().invoke(app, command, catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result

    return run

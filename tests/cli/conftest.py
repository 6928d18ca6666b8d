import pytest

from xai_causal.cli import main


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs a command and returns stdout, or stderr if `status` is set."""
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments, status=0):
        assert main([str(argument) for argument in arguments]) == status
        stdout, stderr = capsys.readouterr()
        return stderr if status else stdout

    return run_command

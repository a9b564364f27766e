"""These tests signal, fork and limit processes of their own, in Linux's ways."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

collect_ignore_glob = [] if sys.platform == "linux" else ["test_*.py"]

# A shell ignores Ctrl-C on behalf of the programs that it runs in the background.
PRELUDE = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"


@pytest.fixture
def start(tmp_path):
    """Starts a script in the test's folder, with these environment variables. None outlives the test."""
    with ExitStack() as stack:

        def start(script, *arguments, **variables):
            command = [sys.executable, "-u", "-c", PRELUDE + script, *arguments]
            environment = {name: str(value) for name, value in (os.environ | variables).items() if value is not None}
            pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
            child = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, env=environment, text=True, **pipes))
            stack.callback(child.kill)
            return child

        yield start


@pytest.fixture
def run(start):
    """Runs a script that must end well and say nothing on standard error, and returns the words that it printed."""

    def run(script, *arguments, **variables):
        child = start(script, *arguments, **variables)
        printed, complaints = child.communicate(timeout=600)  # long enough to compile
        assert (child.returncode, complaints) == (0, ""), complaints
        return printed.split()

    return run

import os
import signal
import subprocess
import time

import pytest

from tests.experiments.helpers import LONG_SWEEP_COMMAND, start_command
from tests.helpers import COMMAND


def test_sigint_exits_130_without_output(tmp_path):
    process = start_command(LONG_SWEEP_COMMAND.replace("60", "5000"), tmp_path)
    os.killpg(process.pid, signal.SIGINT)
    assert (process.communicate(timeout=20), process.returncode) == (("", ""), 130)


@pytest.mark.parametrize("command", ["sample", "extract", "classify --test waveform --probabilities --fe par"])
def test_broken_pipe_exits_141_without_error_message(command):
    with subprocess.Popen(
        [*COMMAND, *command.split(), "waveform", "-q"],
        bufsize=0,
        pipesize=4096,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_signal_interrupts_native_call_and_removes_temporary_file(tmp_path, signal_number):
    script = """if True:
        import hashlib, signal, sys
        from fecli.cli import main
        from fecli.io.output_stream import open_output
        def block_in_native_call(arguments):
            with open_output("out.csv"):
                print(flush=True)
                hashlib.pbkdf2_hmac("sha256", b"", b"", 2_000_000_000)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        main.run = block_in_native_call
        main.main()"""
    with subprocess.Popen([COMMAND[0], "-c", script], cwd=tmp_path, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        time.sleep(0.2)
        process.send_signal(signal_number)
        assert process.wait(60) == 128 + signal_number
    assert not list(tmp_path.iterdir())

import os
import pty
import subprocess

from tests.helpers import COMMAND


def run_in_terminal(arguments, **environment):
    controller_fd, terminal_fd = pty.openpty()
    environment = (
        {key: value for key, value in os.environ.items() if "COLOR" not in key} | {"TERM": "xterm"} | environment
    )
    with subprocess.Popen(
        [*COMMAND, *arguments.split()],
        stdin=terminal_fd,
        stdout=terminal_fd,
        stderr=subprocess.DEVNULL,
        env=environment,
    ) as process:
        os.close(terminal_fd)
        output = b""
        try:
            while chunk := os.read(controller_fd, 65536):
                output += chunk
        except OSError:  # Linux raises EIO when the terminal side is closed.
            os.close(controller_fd)
    return process.returncode, output.decode()


def test_terminal_output_has_curve_and_color_unless_no_color_is_set():
    output = run_in_terminal("sweep haberman --runs 2")[1]
    assert "└──" in output
    assert "\x1b[" in output
    assert "\x1b[" not in run_in_terminal("sweep haberman --runs 2", NO_COLOR="1")[1]
    assert run_in_terminal("evaluate")[0] == 2  # It does not block on stdin.


def test_closed_stdout_gives_one_line_error():
    result = subprocess.run(
        ["bash", "-c", '"$@" >&-', "-", *COMMAND, "sample", "glass"], capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (1, "error: Standard output is closed. Pass an output file with -o.\n")

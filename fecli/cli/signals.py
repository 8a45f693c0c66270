"""Exit promptly and cleanly on SIGINT (Ctrl-C), SIGTERM and SIGHUP.

A signal raises an exception, so that temporary files are removed and workers stopped as the stack unwinds. But Python
runs signal handlers only between bytecodes, and one call into a native library may take minutes. So a watchdog thread
terminates the process if it is still running after a grace period.
"""

import os
import signal
import socket
import sys
import threading
import time

from fecli.io.atomic_write import remove_temporary_files

_TERMINATION_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_GRACE_SECONDS = 0.8
_SHOW_CURSOR = b"\x1b[?25h\n"


def install_signal_handlers() -> None:
    """Make SIGINT, SIGTERM and SIGHUP exit with code 128 + the signal number.

    A watchdog thread is also started, which forces the exit if the main thread does not stop in time.
    """
    for signal_number in _TERMINATION_SIGNALS:
        # This skips SIGHUP under nohup, and SIGINT, which Python already handles.
        if signal.getsignal(signal_number) == signal.SIG_DFL:
            signal.signal(signal_number, lambda received, _: sys.exit(128 + received))
    read_socket, write_socket = socket.socketpair()
    write_socket.setblocking(False)
    signal.set_wakeup_fd(write_socket.detach())
    threading.Thread(target=_run_watchdog, args=(read_socket,), daemon=True).start()


def _run_watchdog(wakeup_socket: socket.socket) -> None:
    """Wait for a termination signal, and force the process to exit if it is still running 0.8 seconds later.

    Signal numbers arrive as bytes on `wakeup_socket`. Temporary files are removed before the exit.
    """
    while (signal_number := wakeup_socket.recv(1)[0]) not in _TERMINATION_SIGNALS:
        pass
    time.sleep(_GRACE_SECONDS)
    remove_temporary_files()
    if os.isatty(2):
        os.write(2, _SHOW_CURSOR)
    os._exit(128 + signal_number)

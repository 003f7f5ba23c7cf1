"""Joining the user's terminal to a command on a node."""

import os
import select
import shutil
import termios
import tty
from contextlib import ExitStack

import paramiko


def run_on_terminal(channel: paramiko.Channel, command: str) -> int:
    with ExitStack() as cleanup:
        cleanup.callback(channel.close)
        size = shutil.get_terminal_size()
        if is_terminal := os.isatty(0):
            channel.get_pty(os.environ.get("TERM", "xterm"), size.columns, size.lines)
            cleanup.callback(termios.tcsetattr, 0, termios.TCSADRAIN, termios.tcgetattr(0))
            tty.setraw(0, termios.TCSANOW)
        channel.set_combine_stderr(True)
        channel.exec_command(command)
        sources = [channel.fileno(), 0]
        with open(1, "wb", closefd=False) as screen:
            while True:
                ready = select.select(sources, [], [], 0.5)[0]
                if sources[0] in ready:
                    if not (output := channel.recv(65536)):
                        return channel.recv_exit_status()
                    screen.write(output)
                    screen.flush()
                elif 0 in ready:
                    if typed := os.read(0, 4096):
                        channel.sendall(typed)
                    else:
                        channel.shutdown_write()
                        sources.remove(0)
                if is_terminal and size != (size := shutil.get_terminal_size()):
                    channel.resize_pty(size.columns, size.lines)

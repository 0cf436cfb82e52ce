"""Runs the command. Every test program here takes its path, then unittest's arguments."""

import contextlib
import fcntl
import json
import os
import re
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from pathlib import Path

PROGRAM = sys.argv.pop(1)
PATIENCE = 90
PATIENT = ("-W", PATIENCE)


def wait_until(condition, subject=""):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited in vain: {subject}"
        time.sleep(0.05)
    return result


def shell(script, under=()):
    subprocess.run([*under, "bash", "-ec", script], check=True, timeout=PATIENCE)


def text_in(file):
    return os.pread(file.fileno(), 1 << 24, 0).decode(errors="replace")


def read_terminal(terminal, until=None):
    """What a program has shown, up to a text or else its exit."""
    shown = b""
    with contextlib.suppress(OSError):
        while until is None or until not in shown:
            assert select.select([terminal], [], [], PATIENCE)[0], shown
            shown += os.read(terminal, 4096)
    return shown


def receive_all(link):
    return b"".join(iter(lambda: link.recv(65536), b""))


class Process:
    def __init__(self, words, **streams):
        self.words = [str(word) for word in words]
        self.files = tempfile.TemporaryFile(), tempfile.TemporaryFile()
        usual = dict(stdin=subprocess.DEVNULL, stdout=self.files[0], stderr=self.files[1])
        self.child = subprocess.Popen(self.words, bufsize=0, **(usual | streams))

    output = property(lambda self: text_in(self.files[0]))
    errors = property(lambda self: text_in(self.files[1]))
    json = property(lambda self: json.loads(self.output))

    def __str__(self):
        return f"{' '.join(self.words)}\n{self.output[-2000:]}{self.errors[-2000:]}"

    def wait_for(self, pattern):
        def look():
            has_ended = self.child.poll() is not None
            found = re.search(pattern, self.errors + self.output)
            assert found or not has_ended, f"it ended without saying {pattern}: {self}"
            return found

        return wait_until(look)

    @property
    def address(self):
        return self.wait_for(r"listening on (\S+)\n")[1]

    def wait_for_blocked_write(self):
        places = lambda: Path(f"/proc/{self.child.pid}/task").glob("*/wchan")
        wait_until(lambda: any("pipe_write" in each.read_text() for each in places()), self)

    def finish(self, status=0, says="", limit=PATIENCE):
        """A negative status is death by that signal."""
        try:
            actual = self.child.wait(limit)
        except subprocess.TimeoutExpired:
            actual = "nothing"
        assert actual == status, f"it exited with {actual}, not {status}: {self}"
        assert says in self.errors, f"it did not say {says!r}: {self}"
        return self

    def stop(self, status=0, by=signal.SIGINT):
        self.child.send_signal(by)
        return self.finish(status)

    def kill(self):
        self.child.kill()
        with self.child:
            pass

    def discard(self):
        self.kill()
        for file in self.files:
            file.close()


class Case(unittest.TestCase):
    def spawn(self, *words, **streams):
        process = Process(words, **streams)
        self.addCleanup(process.discard)
        return process

    def start(self, *arguments, under=(), **streams):
        return self.spawn(*under, PROGRAM, *arguments, **streams)

    def file_with(self, content):
        file = self.enterContext(tempfile.TemporaryFile())
        file.write(content)
        file.seek(0)
        return file

    def terminal(self):
        """The test's side, and a file for the program, which the test closes once it has started."""
        ours, theirs = os.openpty()
        self.addCleanup(os.close, ours)
        return ours, self.enterContext(open(theirs, "r+b", buffering=0))

    def tcp_port(self, listens=True):
        """A socket of the test's own on loopback, and its address."""
        owner = self.enterContext(socket.socket())
        owner.settimeout(PATIENCE)
        owner.bind(("127.0.0.1", 0))
        if listens:
            owner.listen()
        return owner, f"tcp://127.0.0.1:{owner.getsockname()[1]}"

    def accept(self, listener):
        link = self.enterContext(listener.accept()[0])
        link.settimeout(PATIENCE)
        return link

    def full_pipe(self):
        """Its reading end, and its writing end for a program."""
        ours, theirs = os.pipe()
        os.write(theirs, b"\n" * fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ))
        return self.enterContext(open(ours, "rb", 0)), self.enterContext(open(theirs, "wb", 0))

    def dial(self, address, room=None):
        link = self.enterContext(socket.socket())
        if room:
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, room)
        link.settimeout(PATIENCE)
        link.connect(("127.0.0.1", int(address.rsplit(":", 1)[1])))
        return link


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # Programs must not inherit "ignored".
    signal.signal(signal.SIGHUP, signal.SIG_DFL)
    unittest.main(verbosity=2)

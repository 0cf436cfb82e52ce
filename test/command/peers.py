"""The two sides of a relay, with the same verbs over TCP and over RDMA."""

import ctypes
import fcntl
import itertools
import os
import select
import signal
import socket
import struct
import termios
from subprocess import PIPE

from harness import PATIENCE, wait_until

SO_ATTACH_FILTER, BPF_RET = 26, 6


def pattern(size, start=0):
    first = start % 251
    return (bytes(range(251)) * (size // 251 + 2))[first:][:size]


def reset(link):
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    link.close()


class TcpPeer:
    def __init__(self, link):
        self.link, self.written = link, 0
        # The kernel would answer keepalive for a closed socket for a minute.
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_LINGER2, 1)
        self.close = link.close

    def write(self, size):
        self.link.sendall(pattern(size, self.written))
        self.written += size

    def await_output(self):
        wait_until(lambda: not any(fcntl.ioctl(self.link, termios.TIOCOUTQ, bytes(4))))

    def await_input(self):
        self.link.recv(1, socket.MSG_PEEK)

    def read_all(self):
        received, ending = b"", "end"
        try:
            while piece := self.link.recv(65536):
                received += piece
        except ConnectionResetError:
            ending = "reset"
        assert received == pattern(len(received))
        return len(received), ending

    def half_close(self):
        self.link.shutdown(socket.SHUT_WR)

    def reset(self):
        reset(self.link)


class TcpHost:
    """Sockets of the test's own, with little room to receive."""

    is_rdma = False
    in_flight = 0  # What may not have arrived after `await_output`.
    flood = 16_000_000  # More than all the buffers on the way.

    def __init__(self, case):
        self.case, self.peers, self.silenced = case, [], []
        self.listener, self.address = case.tcp_port()
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 32768)

    def keep(self, link):
        self.peers.append(TcpPeer(link))
        return self.peers[-1]

    def connect(self, address):
        return self.keep(self.case.dial(address, room=32768))

    def accept(self):
        return self.keep(self.case.accept(self.listener))

    def links(self):
        return [each.link for each in self.peers if each.link.fileno() >= 0]

    def silence(self):
        """Drops every packet, as after a power cut. A stopped process's kernel would answer."""
        drop = ctypes.create_string_buffer(struct.pack("HBBI", BPF_RET, 0, 0, 0))
        self.silenced = self.links()
        for each in self.silenced:
            program = struct.pack("HP", 1, ctypes.addressof(drop))
            each.setsockopt(socket.SOL_SOCKET, SO_ATTACH_FILTER, program)

    def resume(self):
        """A silent socket would swallow a later connect that happens to have its pair of ports."""
        while self.silenced:
            reset(self.silenced.pop())

    def kill(self):
        """What the kernel does for a process that dies."""
        for each in self.links():
            each.close()


class RdmaPeer:
    names = itertools.count()

    def __init__(self, host):
        self.host, self.name = host, next(self.names)

    def __getattr__(self, verb):
        return lambda argument="-": self.host.ask(f"{self.name} {verb} {argument}")

    def await_output(self):
        pass

    def read_all(self):
        size, ending = self.host.ask(f"{self.name} read_all -").split()
        return int(size), ending


class RdmaHost:
    """A process of puppet.cpp."""

    is_rdma = True
    in_flight = 65536  # The send buffer.
    flood = 600_000

    def __init__(self, case):
        self.process = case.spawn(os.environ["RDMASIO_PUPPET"], case.link, stdin=PIPE, stdout=PIPE)
        self.address = self.answer("listen")

    def answer(self, line):
        output = self.process.child.stdout
        said = select.select([output], [], [], PATIENCE)[0] and output.readline()
        assert said, f"no answer to {line}: {self.process}"
        return said.decode().strip()

    def ask(self, line):
        self.process.child.stdin.write(f"{line}\n".encode())
        return self.answer(line)

    def connect(self, address):
        peer = RdmaPeer(self)
        peer.connect(address.removeprefix("rdma://"))
        return peer

    def accept(self):
        peer = RdmaPeer(self)
        peer.accept()
        return peer

    def silence(self):
        self.process.child.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.process.child.pid, os.WSTOPPED)

    def resume(self):
        self.process.child.send_signal(signal.SIGCONT)

    def kill(self):
        self.process.kill()

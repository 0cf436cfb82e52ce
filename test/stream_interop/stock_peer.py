"""An ordinary socket program, to run under librspreload.so. Its arguments are those of peer.cpp."""

import ctypes
import signal
import socket
import sys

# Python's own calls, socket() with SOCK_CLOEXEC and accept4(), get past rdma-core 44's preload.
libc = ctypes.CDLL(None, use_errno=True)


def adopt(descriptor):
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "no socket")
    return socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)


def open_socket(role, address):
    host, port = address.split(":")
    made = adopt(libc.socket(socket.AF_INET, socket.SOCK_STREAM, 0))
    if role == "connect":
        made.connect((host.encode(), int(port)))
        return made
    with made:
        made.bind((host.encode(), int(port)))
        made.listen()
        print("listening on", address, flush=True)
        return adopt(libc.accept(made.fileno(), None, None))


class ByteSequence:
    def __init__(self, period):
        self.cycle = bytes(range(period))
        self.start = 0

    def next(self, size):
        start, self.start = self.start, (self.start + size) % len(self.cycle)
        return (self.cycle * (size // len(self.cycle) + 2))[start : start + size]


def receive(link, size):
    """Returns fewer bytes only at the end of the stream."""
    arrived = bytearray()
    while len(arrived) < size and (piece := link.recv(min(size - len(arrived), 65536))):
        arrived += piece
    return arrived


def main(period, role, address, *steps):
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    outgoing, incoming = ByteSequence(int(period)), ByteSequence(int(period))
    link = open_socket(role, address)
    print("connected", flush=True)
    for step in steps:
        match step.split("="):
            case ["send", size]:
                link.sendall(outgoing.next(int(size)))
            case ["expect", size]:
                arrived = receive(link, int(size))
                if arrived != incoming.next(int(size)):
                    sys.exit(f"{step}: the {len(arrived)} bytes that arrived are not those sent")
            case ["eof"]:
                if receive(link, 1):
                    sys.exit("a byte arrived instead of the end")
            case ["shutdown"]:
                link.shutdown(socket.SHUT_WR)
            case ["close"]:
                link.close()
            case ["wait"]:
                signal.sigwait([signal.SIGUSR1])
            case _:
                sys.exit(f"there is no step {step}")
        print("done", step, flush=True)


main(*sys.argv[1:])

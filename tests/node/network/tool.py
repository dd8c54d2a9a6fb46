"""Runs inside pods: a server that says who it is, and clients that print what they got as JSON."""

import json
import socket
import sys
import threading
from contextlib import ExitStack, suppress

PATIENCE = 20


def serve(port):
    """Answers over TCP and UDP with its host name and its client's address. Over TCP it then echoes."""

    def greeting(client):
        return f"{socket.gethostname()} {client[0].removeprefix('::ffff:')}\n".encode()

    def answer_datagrams():
        while True:
            client = datagrams.recvfrom(2048)[1]
            datagrams.sendto(greeting(client), client)

    def converse(connection, client):
        with connection:
            try:
                connection.sendall(greeting(client))
                while chunk := connection.recv(1 << 16):
                    connection.sendall(chunk)
            except OSError:
                pass

    datagrams = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM)
    datagrams.bind(("::", int(port)))
    threading.Thread(target=answer_datagrams, daemon=True).start()
    listener = socket.create_server(("", int(port)), family=socket.AF_INET6, dualstack_ipv6=True, backlog=1024)
    while True:
        threading.Thread(target=converse, args=listener.accept(), daemon=True).start()


def tcp(host, port):
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        return connection.makefile().readline().strip()


def udp(host, port):
    family, kind, _, _, address = socket.getaddrinfo(host, int(port), type=socket.SOCK_DGRAM)[0]
    with socket.socket(family, kind) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(address)
        connection.send(b"hello")
        return connection.recv(2048).decode().strip()


def echo(host, port, size):
    """Whether all comes back, though this end stops writing first."""

    def write():
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)

    sent = b"".join(number.to_bytes(4) for number in range(int(size) // 4))
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        threading.Thread(target=write).start()
        return connection.makefile("rb").read().partition(b"\n")[2] == sent


def crowd(host, port, count):
    """How many of the connections are greeted while all of them are open."""
    with ExitStack() as stack:
        connections = [
            stack.enter_context(socket.create_connection((host, int(port)), PATIENCE)) for _ in range(int(count))
        ]
        return sum(connection.recv(2048).endswith(b"\n") for connection in connections)


def hold(host, port):
    """Echoes each line of its input over one connection, and says how that ends."""
    with socket.create_connection((host, int(port)), PATIENCE) as connection:
        answers = connection.makefile()
        print(answers.readline().split()[0], flush=True)
        for line in sys.stdin:
            connection.sendall(line.encode())
            print(answers.readline().strip(), flush=True)
        with suppress(ConnectionResetError):
            assert not answers.read()
        return "closed"


def addresses(name):
    return sorted({each[4][0] for each in socket.getaddrinfo(name, 0)})


def records(name, kind, transport="udp"):
    import dns.resolver

    try:
        return sorted(map(str, dns.resolver.resolve(name, kind, tcp=transport == "tcp", lifetime=PATIENCE)))
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer) as error:
        return type(error).__name__


def attempt(name, *arguments):
    try:
        return globals()[name](*arguments)
    except socket.gaierror:
        return "no such host"
    except OSError as error:
        return error.strerror or str(error)


if __name__ == "__main__":
    times, *call = sys.argv[1:]
    print(json.dumps([attempt(*call) for _ in range(int(times))]))

"""Writes to a closed TLS connection, and then reads from a healthy one, as Dask's event loop does."""

import socket
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress


def connection():
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.create_default_context(cafile=sys.argv[1])
    server.load_cert_chain(sys.argv[1])
    client.check_hostname = False
    near, far = socket.socketpair()
    with ThreadPoolExecutor() as pool:
        peer = pool.submit(client.wrap_socket, far)
        return server.wrap_socket(near, server_side=True), peer.result()


(broken, its_peer), (healthy, _) = connection(), connection()
its_peer.close()
healthy.setblocking(False)
with suppress(OSError):
    broken.send(b"x")
try:
    healthy.recv(1)
except ssl.SSLWantReadError:
    print("still open")

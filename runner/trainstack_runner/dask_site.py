"""The `sitecustomize` of a Dask cluster that uses TLS. A preload would displace the job's own.

With a recent OpenSSL, a write to a closed connection leaves its error behind, and the thread's next read takes it for
its own (python/cpython#148594). Dask then drops a healthy connection, and with it a worker.
"""

import os
import ssl
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from typing import Any, Callable


def _leaving_no_error(method: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return method(*arguments, **options)
        except OSError as error:
            if not isinstance(error, ssl.SSLError):
                with suppress(ssl.SSLError):  # failing here empties OpenSSL's queue of errors
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).set_ciphers("none")
            raise

    return call


if __name__ == "sitecustomize":
    for name in ("do_handshake", "send", "read"):
        setattr(ssl.SSLSocket, name, _leaving_no_error(getattr(ssl.SSLSocket, name)))
    sys.path.remove(os.path.dirname(__file__))
    images_own = PathFinder.find_spec(__name__)
    if images_own and images_own.loader:
        images_own.loader.exec_module(module_from_spec(images_own))

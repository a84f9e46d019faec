"""The guest has no socket."""

import errno
import http.client
import socket
import urllib.request
from typing import NoReturn

NETWORK = "this sandbox has no network. Use the tools that the host provides."
ABSENT_MODULES = dict.fromkeys(("_ssl", "aiohttp", "httpx", "requests", "urllib3"), NETWORK)


def _refuse(*_args: object, **_kwargs: object) -> NoReturn:
    raise OSError(errno.ENOTSUP, NETWORK)


def install() -> None:
    for (
        name
    ) in "create_connection getaddrinfo gethostbyaddr gethostbyname gethostbyname_ex socketpair".split():
        setattr(socket, name, _refuse)
    socket.socket.__init__ = _refuse  # type: ignore[method-assign]
    vars(http.client)["HTTPSConnection"] = type(
        "HTTPSConnection", (http.client.HTTPConnection,), {"__init__": _refuse}
    )
    vars(urllib.request)["HTTPSHandler"] = type(
        "HTTPSHandler", (urllib.request.HTTPHandler,), {"https_open": urllib.request.HTTPHandler.http_open}
    )

"""HTTP without a socket: each request of `http.client`, urllib3 or httpx is one call to the host.

`urllib.request` and `requests` stand on the first two. Redirects, cookies and retries stay with each library.
"""

import _isolet_core as core
import contextlib
import errno
import functools
import http.client
import io
import socket
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from . import bundled, calls, replace
from .placeholder import MARK, UNKNOWN, Tally

NETWORK = "this sandbox has no network. Use the tools that the host provides."
_ONLY_HTTP = "this sandbox has no sockets. Make requests with urllib.request, requests or httpx."
_SECURE_PORT = 443
_Request = tuple[tuple[str, str], dict[str, Any]]


def reason() -> str:
    return _ONLY_HTTP if core.has_network() else NETWORK


def refuse(*_args: object, **_kwargs: object) -> NoReturn:
    raise OSError(errno.ENOTSUP, reason())


# ---- The call ----


class _Unanswered(BaseException):
    """Carries a scout out of a library, whose caller then gets a placeholder for the response."""


def _readable(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _describe(
    method: str, url: str, headers: Iterable[tuple[bytes, bytes]], body: bytes, timeout: object
) -> _Request:
    if Tally.answers and MARK[0] in urllib.parse.unquote(url):
        Tally.unsent += 1
        return (method, MARK), {}
    details: dict[str, Any] = {"headers": [[_readable(name), _readable(value)] for name, value in headers]}
    if body:
        details["body"] = _readable(body)
    if isinstance(timeout, int | float):
        details["timeout"] = timeout
    return (method, url), details


@contextlib.contextmanager
def _as_os_errors() -> Iterator[None]:
    """ConnectionRefusedError says that the request was not sent."""
    try:
        yield
    except core.ToolError as error:
        kinds = {
            "refused": ConnectionRefusedError,
            "cannot connect": ConnectionRefusedError,
            "timed out": TimeoutError,
        }
        raise kinds.get(str(error).partition(":")[0], ConnectionError)(str(error)) from None
    except ValueError as error:  # the message limit
        raise ConnectionRefusedError(f"refused: {error}") from None


def _head_and_body(method: str, reply: Any) -> tuple[bytes, bytes]:
    if reply is UNKNOWN:
        raise _Unanswered
    head, body = reply
    has_length = method != "HEAD" and head.split(None, 2)[1] not in (b"204", b"304")
    return head + b"Content-Length: %d\r\n" % len(body) * has_length, body


def _send(request: _Request) -> tuple[bytes, bytes]:
    with _as_os_errors():
        return _head_and_body(request[0][0], core.request(*request[0], **request[1]))


async def _send_later(request: _Request) -> tuple[bytes, bytes]:
    with _as_os_errors():
        return _head_and_body(request[0][0], await calls.perform((core.request, *request)))


def _absorbing(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except _Unanswered:
            return UNKNOWN

    return call


def _absorbing_later(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    async def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except _Unanswered:
            return UNKNOWN

    return call


def _fields(lines: bytes) -> list[tuple[bytes, bytes]]:
    unfolded = lines.replace(b"\r\n ", b" ").replace(b"\r\n\t", b" ").splitlines()
    return [(name, value.strip()) for name, _, value in (line.partition(b":") for line in unfolded)]


# ---- http.client and urllib3 ----


def _unchunked(data: bytes) -> bytes:
    stream, chunks = io.BytesIO(data), []
    while size := int(stream.readline().partition(b";")[0], 16):
        chunks.append(stream.read(size))
        stream.readline()
    return b"".join(chunks)


class _Socket:
    """Gathers what `http.client` writes, and makes the request when that starts to read."""

    def __init__(self, origin: str, timeout: object) -> None:
        self._origin, self._timeout = origin, timeout
        self._written = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self._written.write(data)

    def settimeout(self, timeout: object) -> None:
        self._timeout = timeout

    def close(self) -> None:
        pass

    def makefile(self, _mode: str) -> io.BytesIO:
        head, _, body = self._written.getvalue().partition(b"\r\n\r\n")
        self._written = io.BytesIO()
        line, _, lines = head.partition(b"\r\n")
        method, target, _ = line.decode().split(" ")
        headers = _fields(lines)
        if any(name.lower() == b"transfer-encoding" for name, _ in headers):
            body = _unchunked(body)
        url = self._origin + target if target.startswith("/") else target
        return io.BytesIO(b"\r\n".join(_send(_describe(method, url, headers, body, self._timeout))))


def _connect(connection: Any) -> None:
    if not core.has_network():
        refuse()
    host = connection.host if connection.host.isascii() else connection.host.encode("idna").decode()
    scheme = "https" if connection.default_port == _SECURE_PORT else "http"
    port = "" if connection.port in (None, connection.default_port) else f":{connection.port}"
    if not isinstance(connection.timeout, int | float | None):  # the mark for "as the module's default"
        connection.timeout = socket.getdefaulttimeout()
    connection.sock = _Socket(f"{scheme}://{f'[{host}]' if ':' in host else host}{port}", connection.timeout)
    connection.is_verified = scheme == "https"


def _secure(plain: Any) -> type:
    """The host does the TLS, so the options for it count for nothing."""

    class HTTPSConnection(plain):  # type: ignore[misc]
        default_port = _SECURE_PORT

        def __init__(self, host: str, port: int | None = None, **options: Any) -> None:
            super().__init__(host, port, **{key: options[key] for key in options.keys() & {"timeout"}})

    HTTPSConnection.__module__, HTTPSConnection.__qualname__ = plain.__module__, "HTTPSConnection"
    return HTTPSConnection


class HTTPSHandler(urllib.request.AbstractHTTPHandler):
    def __init__(
        self, debuglevel: int | None = None, context: object = None, check_hostname: object = None
    ) -> None:
        super().__init__(debuglevel)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(http.client.HTTPSConnection, request)

    https_request = urllib.request.AbstractHTTPHandler.do_request_


def _do_open(*args: Any, _original: Any = urllib.request.AbstractHTTPHandler.do_open, **kwargs: Any) -> Any:
    try:
        return _original(*args, **kwargs)
    except ConnectionRefusedError as error:
        raise urllib.error.URLError(error) from None


def _adapt_urllib3(module: Any) -> None:
    module.HTTPConnection.connect = _connect
    module.HTTPConnection.is_connected = property(lambda connection: connection.sock is not None)
    module.HTTPSConnection = module.VerifiedHTTPSConnection = _secure(module.HTTPConnection)


def _adapt_pools(module: Any) -> None:
    """urllib3 would blame the program's own timeout for the host's, and try a refused request again."""
    raise_timeout, increment = module.HTTPConnectionPool._raise_timeout, module.Retry.increment

    def explain_timeout(pool: Any, err: Exception, url: str, timeout_value: Any) -> None:
        if isinstance(err, TimeoutError):
            raise module.ReadTimeoutError(pool, url, str(err)) from None
        raise_timeout(pool, err, url, timeout_value)

    def unless_refused(*args: Any, **kwargs: Any) -> Any:
        cause = (None, *getattr(kwargs.get("error"), "args", ()))[-1]
        if isinstance(cause, ConnectionRefusedError) and str(cause).startswith("refused"):
            raise module.ProtocolError(str(cause)) from None
        return increment(*args, **kwargs)

    module.HTTPConnectionPool._raise_timeout, module.Retry.increment = explain_timeout, unless_refused


def _adapt_requests(module: Any) -> None:
    module.Session.request = _absorbing(module.Session.request)


# ---- httpx ----


def _adapt_httpx(httpx: Any) -> None:
    @contextlib.contextmanager
    def as_its_errors() -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kinds = {TimeoutError: httpx.ReadTimeout, ConnectionError: httpx.ReadError}
            raise kinds.get(type(error), httpx.ConnectError)(str(error)) from None

    def describe(request: Any, body: bytes) -> _Request:
        url = request.url
        if url.scheme not in ("http", "https"):
            raise httpx.UnsupportedProtocol("Request URL is missing an 'http://' or 'https://' protocol.")
        if not core.has_network():
            refuse()
        text = f"{url.scheme}://{url.netloc.decode()}{url.raw_path.decode()}"
        timeout = request.extensions.get("timeout", {}).get("read")
        return _describe(request.method, text, request.headers.raw, body, timeout)

    def respond(head: bytes, body: bytes) -> Any:
        line, _, lines = head.partition(b"\n")
        version, status, phrase = (*line.strip().split(None, 2), b"")[:3]
        extensions = {"http_version": version, "reason_phrase": phrase}
        return httpx.Response(
            int(status), headers=_fields(lines), stream=httpx.ByteStream(body), extensions=extensions
        )

    def handle(_transport: object, request: Any) -> Any:
        body = b"".join(request.stream)
        with as_its_errors():
            return respond(*_send(describe(request, body)))

    async def handle_later(_transport: object, request: Any) -> Any:
        body = b"".join([part async for part in request.stream])
        with as_its_errors():
            return respond(*await _send_later(describe(request, body)))

    for transport, base in (
        (httpx.HTTPTransport, httpx.BaseTransport),
        (httpx.AsyncHTTPTransport, httpx.AsyncBaseTransport),
    ):
        for name in vars(transport).keys() & vars(base).keys():
            if callable(vars(base)[name]):  # these would use a pool of connections
                delattr(transport, name)
        transport.__init__ = lambda *_args, **_options: None
    httpx.HTTPTransport.handle_request = handle
    httpx.AsyncHTTPTransport.handle_async_request = handle_later
    httpx.Client.request = _absorbing(httpx.Client.request)
    httpx.AsyncClient.request = _absorbing_later(httpx.AsyncClient.request)


def install() -> None:
    for (
        name
    ) in "create_connection getaddrinfo gethostbyaddr gethostbyname gethostbyname_ex socketpair".split():
        setattr(socket, name, refuse)
    socket.socket.__init__ = refuse  # type: ignore[method-assign]
    replace(http.client.HTTPConnection, "connect", _connect)
    vars(http.client)["HTTPSConnection"] = _secure(http.client.HTTPConnection)
    vars(urllib.request)["HTTPSHandler"] = HTTPSHandler
    replace(urllib.request.AbstractHTTPHandler, "do_open", _do_open)
    replace(urllib.request.OpenerDirector, "open", _absorbing(urllib.request.OpenerDirector.open))
    bundled.adapters.update(
        {
            "urllib3.connection": _adapt_urllib3,
            "urllib3.connectionpool": _adapt_pools,
            "requests.sessions": _adapt_requests,
            "httpx": _adapt_httpx,
        }
    )

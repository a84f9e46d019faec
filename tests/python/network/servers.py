"""An HTTP server on loopback that notes what it is asked."""

import collections
import contextlib
import gzip
import http.server
import json
import ssl
import threading
import time
import urllib.parse

Seen = collections.namedtuple("Seen", "method target headers body")


class Handler(http.server.BaseHTTPRequestHandler):
    """The last segment of the path chooses the reply, and the query adjusts it."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)) * (self.command != "GET"))
        self.server.seen.append(Seen(self.command, self.path, self.headers, self.body))
        path, _, query = self.path.partition("?")
        action = getattr(self, "on_" + path.rpartition("/")[2], None)
        with contextlib.suppress(ConnectionError):
            if action:
                action(**dict(urllib.parse.parse_qsl(query)))
            else:
                self.reply(json.dumps({"method": self.command, "target": self.path}).encode())

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def reply(self, body=b"", status=200, *headers):
        self.send_response(status)
        for name, value in (*headers, ("Content-Length", len(body))):
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    def on_echo(self):
        self.reply(
            self.body or str(self.headers).encode(), 200, ("X-Got", self.headers.get("Authorization", ""))
        )

    def on_status(self, code):
        self.reply(b"", int(code))

    def on_redirect(self, to, code=302):
        self.reply(b"", int(code), ("Location", to))

    def on_cookies(self):
        self.reply(self.headers.get("Cookie", "").encode(), 200, ("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"))

    def on_zeros(self, size):
        self.reply(bytes(int(size)))

    def on_gzip(self, size):
        self.reply(gzip.compress(bytes(int(size)), 1), 200, ("Content-Encoding", "gzip"))

    def on_raw(self, text):
        self.wfile.write(text.encode("latin-1"))
        self.close_connection = True

    def on_hang(self):
        """Ends when the client leaves."""
        self.rfile.read(1)
        self.close_connection = True
        self.server.left.set()

    def on_drip(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        while True:
            self.wfile.write(b".")
            time.sleep(0.02)

    def on_meet(self, count, n):
        """Answers only once `count` requests are in flight together."""
        self.server.meetings.setdefault(count, threading.Barrier(int(count))).wait(20)
        self.reply(n.encode())

    def log_message(self, *args):
        pass


class Site(http.server.ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.seen, self.meetings, self.left = [], {}, threading.Event()
        self.url = f"http{'s' * bool(certificate)}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def handle_error(self, *args):
        pass

    @property
    def targets(self):
        return [each.target for each in self.seen]

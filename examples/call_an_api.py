"""A program calls an HTTP API with a key that it never sees. The API is a small server on this machine."""

import http.server
import json
import secrets
import threading
import time

import isolet

KEY = secrets.token_hex(16)
PROGRAM = """
import requests

orders = [requests.get(f"{api}/orders/{number}").json() for number in (1, 2, 3)]
print("total:", sum(order["total"] for order in orders))
try:
    requests.delete(f"{api}/orders/1")
except requests.ConnectionError as error:
    print(error)
"""


class Orders(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.headers["Authorization"] != f"Bearer {KEY}":
            self.send_error(401)
            return
        time.sleep(0.05)  # as a distant server would
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"total": 10 * int(self.path.rpartition("/")[2])}).encode())


with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Orders) as server:
    threading.Thread(target=server.serve_forever, daemon=True).start()
    api = f"http://127.0.0.1:{server.server_port}/v1"
    network = isolet.Network(allow=[api], headers={api: {"Authorization": f"Bearer {KEY}"}}, early=True)
    result = isolet.run(PROGRAM, inputs={"api": api}, network=network)
    print(result.stdout, end="")
    for call in result.calls:
        print(*call.args, "(early)" if call.early else "")
    server.shutdown()

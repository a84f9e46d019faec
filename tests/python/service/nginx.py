"""An nginx on loopback, in front of services."""

import contextlib
import subprocess

from cli.command import wait_until
from service.postgres import free_address, program


@contextlib.contextmanager
def nginx(folder, upstreams):
    """Gives the address of one that takes these addresses in turn."""
    host, port = free_address()
    servers = "".join(f"server {host}:{port} max_fails=0;" for host, port in upstreams)
    paths = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {paths}"
        f"upstream replicas {{ {servers} }}"
        f"server {{ listen {host}:{port}; location / {{ proxy_pass http://replicas; proxy_set_header Host $http_host; }} }} }}"
    )
    with subprocess.Popen([program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "nginx.log"]) as process:
        try:
            wait_until((folder / "nginx.pid").exists)
            yield host, port
        finally:
            process.terminate()

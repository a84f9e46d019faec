"""A PostgreSQL on loopback, for the tests and the benchmark."""

import itertools
import os
import random
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path


def free_address() -> tuple[str, int]:
    """Its host is one that nothing else here uses, so the port stays free while its server is down."""
    host = "127." + ".".join(str(random.SystemRandom().randrange(2, 250)) for _ in range(3))
    with socket.create_server((host, 0)) as probe:
        return host, probe.getsockname()[1]


def program(name: str) -> str:
    """Debian keeps these off the PATH."""
    folders = [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)), "/usr/sbin"]
    found = shutil.which(name, path=os.pathsep.join([*folders, os.environ["PATH"]]))
    assert found, f"{name} is not installed; `make dev` installs it"
    return found


class Postgres:
    def __init__(self) -> None:
        self.host, self.port = free_address()
        self.folder = Path(tempfile.mkdtemp())
        self.user = "nobody" if os.geteuid() == 0 else None  # it refuses to be root
        self.names = (f"test{number}" for number in itertools.count())
        if self.user:
            shutil.chown(self.folder, self.user)
        self.call("initdb", "--auth=trust", "--username=isolet", "--no-sync", "--locale=C", "data")
        self.start()

    def call(self, name: str, *args: str) -> str:
        command = [program(name), *args]
        return subprocess.check_output(command, cwd=self.folder, user=self.user, text=True).strip()

    def start(self) -> None:
        options = f"-h {self.host} -p {self.port} -k ''"
        self.call("pg_ctl", "start", "--pgdata=data", "--log=log", "--options", options)

    def crash(self) -> None:
        self.call("pg_ctl", "stop", "--pgdata=data", "--mode=immediate")

    def close(self) -> None:
        self.crash()
        shutil.rmtree(self.folder)

    def url(self, name: str) -> str:
        return f"postgresql://isolet@{self.host}:{self.port}/{name}"

    def sql(self, url: str, statement: str) -> str:
        return self.call("psql", "--no-psqlrc", "--tuples-only", "--no-align", "--command", statement, url)

    def database(self) -> str:
        """The URL of a new one."""
        name = next(self.names)
        self.sql(self.url("postgres"), f"CREATE DATABASE {name}")
        return self.url(name)

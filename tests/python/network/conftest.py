import subprocess

import pytest

from network.servers import Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other():
    with Site() as site:
        yield site


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """With its key, for the name localhost alone."""
    path = tmp_path_factory.mktemp("tls") / "localhost.pem"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -keyout - -out -"
    )
    path.write_bytes(
        subprocess.run(
            [*command.split(), "-addext", "subjectAltName=DNS:localhost"], capture_output=True, check=True
        ).stdout
    )
    return path

import subprocess
from pathlib import Path

import pytest

import isolet

ROOT = Path(__file__).parents[3]

# Python imports this as it starts, so everything after it lies elsewhere in memory.
SITE = """
import builtins, doctest, sys, types
builtins.show = print
sys.modules["arrival"] = types.SimpleNamespace(fetch=len)
sys.flavour = "other"
sys.ballast = [str(n) * (n % 90) for n in range(5000)]
"""


@pytest.fixture(scope="session")
def other_engine(tmp_path_factory, engine):
    """An engine whose image has other modules and another heap, as a later release's would."""
    layer, home = tmp_path_factory.mktemp("layer"), tmp_path_factory.mktemp("home")
    (layer / "sitecustomize.py").write_text(SITE)
    maker = Path(engine.info.image_path).with_name("isolet-mkimage")
    subprocess.run([ROOT / "cmake/make-image", maker, home, layer, "/usr/local/lib/python3.13"], check=True)
    with isolet.Engine(image=home / "default.image") as other:
        assert other.info.image_id != engine.info.image_id
        yield other

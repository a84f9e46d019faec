"""Usage: index.py NAME DESTINATION

Downloads the file of this name from the indexes that pip is set to use, with pip's credentials and certificates.
`pip download` would run an sdist's build to learn its metadata.
"""

import html
import re
import sys
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from pip._internal.commands import create_command


def download(name: str, destination: Path) -> bool:
    command: Any = create_command("download")
    options, _ = command.parse_args([])
    project = re.sub(r"[-_.]+", "-", re.split(r"-\d", name)[0]).lower()
    with command._build_session(options) as session:
        for index in options.index_url, *options.extra_index_urls:
            page = session.get(f"{index.rstrip('/')}/{project}/", headers={"Accept": "text/html"})
            for link in re.findall(r"""href=["']([^"'#]+)""", page.text):
                url = urljoin(page.url, html.unescape(link))
                if unquote(urlsplit(url).path).endswith(f"/{name}"):
                    reply = session.get(url, headers={"Accept-Encoding": "identity"})
                    reply.raise_for_status()
                    destination.write_bytes(reply.content)
                    return True
    return False


if not download(sys.argv[1], Path(sys.argv[2])):
    sys.exit(f"no index that pip is set to use has {sys.argv[1]}")

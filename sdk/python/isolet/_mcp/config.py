"""The JSON file in which MCP clients list their servers."""

from __future__ import annotations

import json
import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

# Editors allow comments and trailing commas. Strings are matched first, so that they are left alone.
_STRING = r'("(?:[^"\\\n]|\\.)*")'
_COMMENT = re.compile(_STRING + r"|//[^\n]*|/\*(?s:.*?)\*/")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[\]}])")
_VARIABLE = re.compile(r"\$\{([^{}]*)\}")
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
_KINDS: dict[type, str] = {str: "a string", bool: "true or false", list: "an array", dict: "an object"}


class ConfigError(ValueError):
    """The file cannot be used."""


@dataclass(frozen=True)
class ServerConfig:
    name: str
    transport: str
    trusted: bool = False
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    cwd: str = ""
    url: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    # Patterns of tool names. A tool must match every list of `included`, and none of `excluded`.
    included: list[list[str]] = field(default_factory=list)
    excluded: list[list[str]] = field(default_factory=list)

    def allows(self, tool: str) -> bool:
        def matches(patterns: list[str]) -> bool:
            return any(fnmatchcase(name, each) for each in patterns for name in (tool, f"{self.name}_{tool}"))

        return all(map(matches, self.included)) and not any(map(matches, self.excluded))


def load(path: Path) -> list[ServerConfig]:
    """The servers that are not disabled."""
    try:
        document = _parse(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid JSON: {error}") from None
    servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise ConfigError(f'{path} has no "mcpServers" or "servers" object')
    entries = [_Entry(path, name, fields) for name, fields in servers.items()]
    return [entry.server() for entry in entries if entry.is_enabled()]


def _parse(data: bytes) -> object:
    text = data.decode(json.detect_encoding(data))
    for pattern in _COMMENT, _LAST_COMMA:
        # Blanks keep the lines and columns of an error right.
        text = pattern.sub(lambda match: match[1] or re.sub(r"\S", " ", match[0]), text)
    return json.loads(text)


class _Entry:
    def __init__(self, path: Path, name: str, fields: object) -> None:
        self._path, self._name = path, name
        if not isinstance(fields, dict):
            raise self._error("it must be an object")
        self._fields = fields

    def is_enabled(self) -> bool:
        return not self.get("disabled", bool) and self._fields.get("enabled") is not False

    def server(self) -> ServerConfig:
        command, url = self._text(self.get("command", str)), self._text(self.get("url", str))
        written = self.get("type", str) or self.get("transport", str) or ("stdio" if command else "http")
        transport = _TRANSPORTS.get(re.sub("[-_]", "", written.lower()))
        if transport is None:
            raise self._error(f"the type {written!r} is not stdio, http or sse")
        if not (command if transport == "stdio" else url):
            raise self._error('it needs a "command" for stdio, or a "url" for http or sse')
        if "envFile" in self._fields:
            raise self._error('"envFile" is not supported: put its variables in "env"')
        return ServerConfig(
            name=self._name,
            transport=transport,
            trusted=self.get("trusted", bool),
            command=command,
            args=[self._text(value) for value in self.get("args", list)],
            env=self._texts("env"),
            cwd=self._text(self.get("cwd", str)),
            url=url,
            headers=self._texts("headers"),
            included=self._patterns("includeTools", "allowedTools"),
            excluded=self._patterns("excludeTools", "disabledTools"),
        )

    def get(self, key: str, kind: type) -> Any:
        value = self._fields.get(key)
        if value is not None and not isinstance(value, kind):
            raise self._error(f'"{key}" must be {_KINDS[kind]}')
        return value or kind()

    def _patterns(self, *keys: str) -> list[list[str]]:
        """The list under each key that is there. Clients have different names for the same list."""
        lists = {key: self.get(key, list) for key in keys if self._fields.get(key) is not None}
        for key, patterns in lists.items():
            if not all(isinstance(pattern, str) for pattern in patterns):
                raise self._error(f'each value in "{key}" must be a string')
        return list(lists.values())

    def _texts(self, key: str) -> dict[str, str]:
        return {name: self._text(value) for name, value in self.get(key, dict).items() if value is not None}

    def _text(self, value: object) -> str:
        if isinstance(value, (list, dict)):
            raise self._error('each value in "args", "env" and "headers" must be a string')
        return _VARIABLE.sub(self._expand, value) if isinstance(value, str) else json.dumps(value)

    def _expand(self, match: re.Match[str]) -> str:
        folder = self._path.absolute().parent
        workspace = folder.parent if folder.name in (".vscode", ".cursor") else folder
        known = {"workspaceFolder": str(workspace), "userHome": os.path.expanduser("~"), **os.environ}
        name, has_default, default = match[1].removeprefix("env:").partition(":-")
        if has_default or name in known:
            return known.get(name) or default
        if name.startswith("input:"):
            raise self._error(f"{match[0]} needs an editor to ask for it: use ${{env:NAME}}")
        raise self._error(f"it uses {match[0]}, and the environment has no {name}")

    def _error(self, problem: str) -> ConfigError:
        return ConfigError(f"{self._path}: server {self._name!r}: {problem}")

import json

import pytest

from isolet._mcp.config import ConfigError, ServerConfig, load

VS_CODE = """{
  // a comment with a "quote
  "inputs": [],
  "servers": { /* and another */
    "files": {"command": "serve", "args": ["${workspaceFolder}/a,]", "${UNSET_ONE:-b}", 8,], "env": {"A": "${env:KEY}"}},
    "web": {"type": "streamable-http", "url": "http://127.0.0.1:1//mcp", "trusted": true},
    "off": {"disabled": true, "command": "${input:never}"},
  },
}"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_as_an_editor_saves_it(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("KEY", "${secret}")
    path = tmp_path / ".vscode/mcp.json"
    path.parent.mkdir()
    path.write_text(VS_CODE, encoding, newline="\r\n")
    assert load(path) == [
        ServerConfig(
            "files", "stdio", command="serve", args=[f"{tmp_path}/a,]", "b", "8"], env={"A": "${secret}"}
        ),
        ServerConfig("web", "http", trusted=True, url="http://127.0.0.1:1//mcp"),
    ]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("serve", "must be an object"),
        ({}, 'needs a "command"'),
        ({"command": "x", "args": "a b"}, '"args" must be an array'),
        ({"command": "x", "args": [[]]}, "must be a string"),
        ({"command": "x", "trusted": "false"}, "true or false"),
        ({"command": "x", "envFile": ".env"}, "envFile"),
        ({"command": "${UNSET_ONE}"}, "has no UNSET_ONE"),
        ({"command": "${input:key}"}, "needs an editor"),
        ({"command": "x", "disabledTools": "erase"}, '"disabledTools" must be an array'),
        ({"command": "x", "includeTools": [1]}, '"includeTools" must be a string'),
        ({"type": "ws", "url": "x"}, "'ws' is not"),
    ],
)
def test_a_wrong_entry_is_named(tmp_path, entry, message):
    (path := tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": {"shop": entry}}))
    with pytest.raises(ConfigError, match=f"server 'shop'.*{message}"):
        load(path)


@pytest.mark.parametrize(
    ("data", "message"),
    [(b"/*\n*/{\n  x}", "line 3 column 3"), (b"\xff", "not valid JSON"), (b"[]", "mcpServers")],
)
def test_a_wrong_file(tmp_path, data, message):
    (path := tmp_path / "mcp.json").write_bytes(data)
    with pytest.raises(ConfigError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("entry", "allowed"),
    [
        ({}, ["read", "read_all", "erase"]),
        ({"includeTools": []}, []),
        ({"allowedTools": ["read*"], "excludeTools": ["read_all"]}, ["read"]),
        ({"disabledTools": ["shop_erase"]}, ["read", "read_all"]),
        ({"enabled": False}, []),
    ],
)
def test_the_tools_that_a_file_allows(tmp_path, entry, allowed):
    (path := tmp_path / "mcp.json").write_text(
        json.dumps({"mcpServers": {"shop": {"command": "x", **entry}}})
    )
    assert [
        name for server in load(path) for name in ("read", "read_all", "erase") if server.allows(name)
    ] == allowed

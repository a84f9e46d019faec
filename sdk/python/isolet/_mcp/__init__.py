"""The Model Context Protocol: what `isolet.mcp` and the `isolet-mcp` command are made of."""

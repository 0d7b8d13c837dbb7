"""Local tables behind Zeus's HTTP protocol. It needs the `serve` extra."""

from zeus_nb.server.launch import serve

__all__ = ["serve"]

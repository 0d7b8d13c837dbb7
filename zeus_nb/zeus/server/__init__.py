"""Local tables behind Zeus's HTTP protocol. It needs the `serve` extra."""

"""The embedded source behind Zeus's HTTP protocol."""

"""Zeus's protocol as values and pure functions, shared by the client and the server."""

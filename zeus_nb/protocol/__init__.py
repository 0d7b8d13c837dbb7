"""Values and pure functions shared by the client and the server."""

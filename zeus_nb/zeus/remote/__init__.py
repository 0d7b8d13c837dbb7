"""A Zeus server, over HTTP."""

"""Language models: what is asked of one, and the client for OpenAI-compatible endpoints."""

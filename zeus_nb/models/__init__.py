"""Language models: what the agent asks of one, and a client with one codec for each provider's API."""

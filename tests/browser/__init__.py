"""Being a package lets the browser close after these tests. While it is open, asyncio.run cannot be used."""

"""Values that every layer shares, and small functions on them."""

"""What the tables and columns of a schema may be called, and how they are linked."""

"""Pure functions that steer a model, and hold what it says against the rows and the rules."""

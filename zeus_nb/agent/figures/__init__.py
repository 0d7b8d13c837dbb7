"""The figure check: traces each number of a model's text to the rows, or marks it. Start at `figures.py`."""

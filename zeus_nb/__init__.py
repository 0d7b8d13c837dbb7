"""Ask your data a question in Jupyter: a sentence, a DataFrame, a chart and the evidence."""

__version__ = "0.1.0"

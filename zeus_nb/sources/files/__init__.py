"""Files and DataFrames, held in this process."""

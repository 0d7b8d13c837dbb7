"""Where the data is: a Zeus server, or files and DataFrames held in this process."""

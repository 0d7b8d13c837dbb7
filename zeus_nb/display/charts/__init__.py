"""Charts: one is chosen from the shape of the rows, then drawn as an image for the card or as a plotly figure."""

"""The steps that take an output's edges into the graph: review, linking and export."""

"""Effects between features along the edges of the causal graph."""

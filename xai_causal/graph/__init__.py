"""The causal graph as a value: its edges, background knowledge about them, and its exports."""

"""The model behind one call: what it reads, what it returns and how it decides."""

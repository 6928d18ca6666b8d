"""What an explainer learns once, at fit, and how that is stored."""

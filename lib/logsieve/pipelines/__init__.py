"""Each job from top to bottom."""

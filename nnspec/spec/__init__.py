"""Text to `Spec`."""

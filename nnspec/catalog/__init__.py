"""Every choice that a spec can make, with its arguments. Nothing here imports torch."""

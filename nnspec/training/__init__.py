"""One step function and one loop. It emits events and prints nothing."""

"""The run folder, and everything that writes or reads one."""

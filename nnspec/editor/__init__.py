"""The language server. It runs the compiler's own front end, and never torch."""

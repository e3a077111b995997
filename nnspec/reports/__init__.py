"""Pictures and pages, from graphs and plain values. Nothing here needs torch."""

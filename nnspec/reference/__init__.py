"""Reference text from the catalogue: for `explain`, the manual, and editors."""

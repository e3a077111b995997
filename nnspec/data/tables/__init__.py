"""Tables, as people save them. DuckDB splits the cells and converts them."""

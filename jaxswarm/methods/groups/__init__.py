"""Finding which variables interact, and searching each group of them on its own."""

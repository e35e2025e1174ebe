"""CSV files with titles, decimal commas or reordered headers, which Spark's reader cannot take."""

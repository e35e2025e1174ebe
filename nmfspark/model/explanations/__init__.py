"""What a model says in the table's own terms: segments, an anomaly score, and reasons."""

"""From columns to numbers: the feature layout, statistics, packing, scaling and folding."""

"""From a name or a path to a DataFrame, pinned to one snapshot."""

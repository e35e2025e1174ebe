"""Blocks on executors: packing and caching them, passes over them, and scoring."""

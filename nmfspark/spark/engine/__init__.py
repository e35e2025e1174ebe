"""Blocks on executors: packing and holding them, passes over them, and scoring."""

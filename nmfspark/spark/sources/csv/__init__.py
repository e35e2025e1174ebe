"""Delimited text. Spark reads the lines; executors split them into fields and type them.

Spark's own CSV reader cannot skip a title, match headers between files, or take decimal commas and
several spellings of a missing value. Only `read` needs a JVM.
"""

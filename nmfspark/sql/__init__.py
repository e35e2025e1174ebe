"""A fitted model as one SELECT. Import `export` on first use, so that serving loads no sqlglot."""

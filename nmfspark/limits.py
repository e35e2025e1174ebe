"""Sizes past which input is refused at once, rather than run out of memory later."""

MAX_COLUMNS = 20_000  # Spark's planner slows sharply with the number of separate columns
MAX_FEATURES = 1_000_000
MAX_CATEGORIES = 50_000  # distinct values in one categorical column
MAX_FACTORS = 2_000
MAX_WEIGHTS = 20_000_000  # features × k: weights and gradients travel to every task each epoch
MAX_COLUMN_SUMS = 1 << 25  # features × k² / 2, which a pass sums where few cells are observed
MAX_SCORED_ROWS = 50_000  # in an evaluation, neighbours and the SVM cost its square

# A job on another host that has written nothing for this long is taken to have died.
ABANDONED_AFTER_HOURS = 24.0

"""From a DataFrame to Arrow batches on the executors: directly from files, or through Spark."""

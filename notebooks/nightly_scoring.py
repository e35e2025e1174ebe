# Databricks notebook source
# MAGIC %md
# MAGIC # Nightly scoring, with a monthly refit
# MAGIC A month in the life of a table of factors that others depend on, with made-up customers.
# MAGIC `conf/databricks.yml` schedules the same two calls as jobs.
# MAGIC
# MAGIC Open this notebook in a Git folder that holds the repository. It writes only to the schema
# MAGIC named in the widget, in your current catalog.

# COMMAND ----------

import shlex
from pathlib import Path

# Serverless guarantees no working folder, so find the repository from this notebook's own path.
context = dbutils.notebook.entry_point.getDbutils().notebook().getContext()
notebook = Path("/Workspace" + context.notebookPath().get().removeprefix("/Workspace"))
repository = shlex.quote(str(notebook.parents[1]))

# COMMAND ----------

# MAGIC %pip install $repository

# COMMAND ----------

import numpy as np
import pandas as pd

import nmfspark
from nmfspark import report

dbutils.widgets.text("schema", "nmfspark_nightly")
store = f"{spark.catalog.currentCatalog()}.{dbutils.widgets.get('schema')}"
source, output = f"{store}.made_up_spending", f"{store}.customer_factors"

# COMMAND ----------

# MAGIC %md
# MAGIC ## The source
# MAGIC Each customer's spending is a mix of three habits. The table's change data feed is on, so
# MAGIC that a night can score only what has changed.

# COMMAND ----------

habits = pd.DataFrame(
    [[9, 6, 4, 0, 0, 1, 0, 0], [0, 0, 1, 9, 7, 3, 0, 0], [1, 0, 0, 0, 0, 2, 8, 6]],
    columns=["groceries", "school", "toys", "flights", "hotels", "dining", "tools", "garden"],
)


def customers(first, count):
    random = np.random.default_rng(first)
    spending = random.gamma(0.5, 10, (count, 3)) @ habits + random.gamma(2, 3, (count, 8))
    return spark.createDataFrame(spending.assign(customer_id=range(first, first + count)))


spark.sql(f"CREATE SCHEMA IF NOT EXISTS {store}")
writer = customers(0, 5_000).write.format("delta").option("delta.enableChangeDataFeed", "true")
writer.mode("overwrite").saveAsTable(source)

# COMMAND ----------

# MAGIC %md
# MAGIC ## The two jobs
# MAGIC Spending is never negative and has one unit, so it needs no scaling. In a schedule, give
# MAGIC `train` a `run_id` that holds the month: a retry then resumes instead of starting again.
# MAGIC
# MAGIC `max_drift` fails a night, before anything is published, if its rows fit the model more than
# MAGIC 1.5 times worse than the training rows did.

# COMMAND ----------


def monthly():
    return nmfspark.train(source, store=store, id="customer_id", k=3, scale="none")


def nightly():
    return nmfspark.transform(source, store=store, output=output, incremental=True, max_drift=1.5)


first = monthly()
first_night = nightly()
display(first.model.factors)

# COMMAND ----------

# MAGIC %md
# MAGIC ## The next night
# MAGIC Of 5,200 rows, only the 200 new ones are scored. Updates and deletes are followed too.
# MAGIC Beside its factors, each row has its segment, `top_factor`, and an `anomaly_score`.

# COMMAND ----------

customers(5_000, 200).write.format("delta").mode("append").saveAsTable(source)
second_night = nightly()
display(spark.table(output).orderBy("anomaly_score", ascending=False))

# COMMAND ----------

# MAGIC %md
# MAGIC Each night also compares every column, and each segment's size, with training. Rank 1 has
# MAGIC changed most, and `alarm` marks a change that is too large to be chance.

# COMMAND ----------

drift = spark.table(f"{store}.drift").select("scored_at", "kind", "rank", "name", "alarm", "change")
display(drift.orderBy(drift.scored_at.desc(), "kind", "rank"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## The next month
# MAGIC The refit starts from the last run and keeps its factors' order and scale, so `factor_1`
# MAGIC still means what it did. The model is new, so that night scores every row.

# COMMAND ----------

refit = monthly()
after_refit = nightly()
display(refit.model.factors)
display(report.plot_factors(refit))

# COMMAND ----------

display(spark.table(f"{store}.scorings").select("scored_at", "mode", "rows_scored", "drift"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Upkeep
# MAGIC Scoring uses the latest run until one is promoted. From then on it uses the promoted one, so
# MAGIC promoting an older run is a rollback. Pruning never removes the promoted run.
# MAGIC ```python
# MAGIC refit.store.promote(first.run_id)
# MAGIC refit.store.prune(keep=6)
# MAGIC ```

# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC Reduce a table of 30 measurements to four factors, and read the segments that they give.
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

from sklearn.datasets import load_breast_cancer

import nmfspark
from nmfspark import report

dbutils.widgets.text("schema", "nmfspark_quick_start")
store = f"{spark.catalog.currentCatalog()}.{dbutils.widgets.get('schema')}"

data = load_breast_cancer(as_frame=True)
samples = spark.createDataFrame(
    data.data.assign(id=data.data.index, diagnosis=data.target_names[data.target])
)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Train
# MAGIC The input may also be a table's name. Every numeric column other than the id and the label
# MAGIC is a feature. The label is kept beside the embedding, and takes no part in this fit.

# COMMAND ----------

run = nmfspark.train(samples, store=store, id="id", label="diagnosis", k=4)

# COMMAND ----------

# MAGIC %md
# MAGIC ## The segments
# MAGIC Each row belongs to the segment of its strongest factor. `share` is a segment's size. With a
# MAGIC `stability` of 0.8 or more, each half of the rows, fitted alone, gives that factor again.

# COMMAND ----------

display(run.model.factors)

# COMMAND ----------

# MAGIC %md
# MAGIC Each segment's average row, in the table's own units:

# COMMAND ----------

display(run.model.profiles.T.reset_index(names="feature"))

# COMMAND ----------

results = report.read_run(run)
report.plot_segments(results)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Which rows are unusual, and why
# MAGIC An `anomaly_score` over 0.99 is stranger than 99% of the training rows. Each reason gives a
# MAGIC cell, and what the rest of its row would lead you to expect.

# COMMAND ----------

model = run.model.setParams(
    topFactorCol="segment", anomalyCol="anomaly_score", reasonsCol="reasons"
)
scored = model.transform(samples).select("id", "diagnosis", "segment", "anomaly_score", "reasons")
display(scored.where("anomaly_score > 0.99"))

# COMMAND ----------

# MAGIC %md
# MAGIC ## The whole report
# MAGIC This is the page that `nmfspark report` writes: the segments first, then what each factor is
# MAGIC made of, the errors and the training.

# COMMAND ----------

displayHTML(report.as_html(results))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Use the model
# MAGIC `run.model` is a `pyspark.ml` model, and `to_sklearn()` gives the same one without Spark.

# COMMAND ----------

display(run.model.transform(samples).select("id", "diagnosis", "embedding"))

# COMMAND ----------

run.model.to_sklearn().transform(data.data.head())

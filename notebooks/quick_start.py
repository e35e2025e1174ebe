# Databricks notebook source
# MAGIC %md
# MAGIC # Quick start
# MAGIC Reduce a table of 30 measurements to four factors, and read what they mean.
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
# MAGIC ## What the factors mean
# MAGIC A row is a sum of factors, each taken zero or more times. A bar to the right says that the
# MAGIC factor raises that feature above its mean, and a bar to the left that it lowers it.

# COMMAND ----------

results = report.read_run(run)
report.plot_factors(results)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Where the rows lie, and which fit worst

# COMMAND ----------

report.plot_embedding(results)

# COMMAND ----------

report.plot_errors(results)

# COMMAND ----------

display(run.store.embeddings().orderBy("error", ascending=False))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Use the model
# MAGIC `run.model` is a `pyspark.ml` model, and `to_sklearn()` gives the same one without Spark.

# COMMAND ----------

display(run.model.transform(samples).select("id", "diagnosis", "embedding"))

# COMMAND ----------

run.model.to_sklearn().transform(data.data.head())

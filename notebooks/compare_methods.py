# Databricks notebook source
# MAGIC %md
# MAGIC # Which method, and how many factors?
# MAGIC Compare three methods on the Wisconsin breast-cancer table, then train the best.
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

dbutils.widgets.text("schema", "nmfspark_compare")
store = f"{spark.catalog.currentCatalog()}.{dbutils.widgets.get('schema')}"

data = load_breast_cancer(as_frame=True)
samples = spark.createDataFrame(
    data.data.assign(id=data.data.index, diagnosis=data.target_names[data.target])
)

# COMMAND ----------

# MAGIC %md
# MAGIC ## Compare
# MAGIC Each row is scored by models that were fitted without it, and none of those models is kept.
# MAGIC `"auto"` adds the k that best predicts cells held aside. `n2mfn2` is tried with and without
# MAGIC `supervision`, which lets it learn from the label. Leave out `scorers` for all eight
# MAGIC classifiers and five clusterers. If several rows describe one patient or customer, name that
# MAGIC column as `group`.

# COMMAND ----------

evaluation = nmfspark.evaluate(
    samples,
    store=store,
    id="id",
    label="diagnosis",
    methods=["n2mfn2", "nmf", "pca"],
    k=[2, 5, "auto"],
    options={"supervision": [0, 1]},
    scorers=["logistic-regression", "gradient-boosting", "k-means"],
)
display(evaluation.ranking)

# COMMAND ----------

# MAGIC %md
# MAGIC The dashed line is the best scorer on the raw features.
# MAGIC Look for the k past which the scores stop rising, and then at whether the gaps between the
# MAGIC methods are more than chance.

# COMMAND ----------

display(report.plot_scores(evaluation, "auc"))
display(report.plot_scores(evaluation, "trustworthiness"))
display(report.plot_significance(evaluation))

# COMMAND ----------

# MAGIC %md
# MAGIC ## Train the winner
# MAGIC The ranking does not weigh how readable the factors are. If you need non-negative parts,
# MAGIC leave `pca` out of `methods`.

# COMMAND ----------

run = nmfspark.train(samples, **evaluation.train_settings)
display(run.model.factors)
display(report.plot_segments(run))

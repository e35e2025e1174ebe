"""Save and load in pyspark.ml's layout: parameters as JSON, and a model's arrays as Parquet."""

from __future__ import annotations

from typing import Any

from pyspark.ml.util import DefaultParamsReader, DefaultParamsWriter

from nmfspark.spark.runtime.frames import to_frame, to_table
from nmfspark.stored_model import from_records, reading_model, to_records


class Writer(DefaultParamsWriter):
    def _handleOverwrite(self, path: str) -> None:
        # Spark's own version needs the JVM, which Connect clients lack. This empties the folder.
        self.sparkSession.range(0).selectExpr("id", "id AS part").write.partitionBy("part").option(
            "partitionOverwriteMode", "static"
        ).mode("overwrite").parquet(path)


class ModelWriter(Writer):
    def saveImpl(self, path: str) -> None:
        super().saveImpl(path)
        records = to_records(self.instance.model)  # type: ignore[attr-defined]
        to_frame(self.sparkSession, records).write.parquet(f"{path}/data")


class ModelReader(DefaultParamsReader[Any]):
    def load(self, path: str) -> Any:
        with reading_model(path):
            records = to_table(self.sparkSession.read.parquet(f"{path}/data"))
            return super().load(path)._adopt(from_records(records))

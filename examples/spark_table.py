"""Tags the column `text` of a Parquet table on Spark. Run it as `python spark_table.py CHECKPOINT TABLE OUT`."""

import os
import sys
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.functions import arrow_udf
from pyspark.sql.pandas.types import to_arrow_type
from pyspark.sql.types import DataType

import ner

checkpoint, table_path, out = sys.argv[1:]

# These three lines keep Spark on this machine. On a cluster, start with `SparkSession.builder.getOrCreate()` instead.
os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
os.environ["PYSPARK_PYTHON"] = sys.executable
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate()

ENTITIES = DataType.fromDDL("array<struct<start: long, end: long, label: string, text: string, score: double>>")
tagger = spark.sparkContext.broadcast(ner.load(checkpoint, device="cpu"))  # so the workers need none of its files


@arrow_udf(ENTITIES)
def find_entities(batches: Iterator[pa.Array]) -> Iterator[pa.Array]:
    for texts in batches:
        records = tagger.value.predict([text or "" for text in texts.to_pylist()])
        yield pa.array([record["entities"] for record in records], to_arrow_type(ENTITIES))


table = spark.read.parquet(table_path).withColumnRenamed("entities", "input_entities")
table.withColumn("entities", find_entities("text")).write.parquet(out)
spark.stop()

"""A small PySpark job: `sales.py make FOLDER` writes a table, and `sales.py FOLDER OUTPUT` sums it by shop."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("sales").getOrCreate()
source, target = sys.argv[1:]
if source == "make":
    columns = ("pmod(xxhash64(id), 5000) shop", "pmod(xxhash64(id, 1), 900) cents")
    spark.range(0, 2_000_000, 1, 4).selectExpr(*columns).write.parquet(target)
else:
    spark.read.parquet(source).groupBy("shop").sum("cents").write.parquet(target)

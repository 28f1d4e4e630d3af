"""Writes the Parquet tables that the Spark jobs read."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("tables").getOrCreate()


def table(name: str, rows: int, files: int, *columns: str) -> None:
    spark.range(0, rows, 1, files).selectExpr(*columns).write.parquet(f"{sys.argv[1]}/{name}")


def pick(salt: int, count: int) -> str:
    return f"pmod(xxhash64(id, {salt}), {count})"


table("items", 16_000_000, 12, f"{pick(1, 2_000_000)} basket", f"{pick(2, 200_000)} part", f"{pick(3, 500)} cents")
table("baskets", 2_000_000, 4, "id basket", f"{pick(4, 2_000)} shop", f"{pick(5, 365)} day")
table("parts", 200_000, 2, "id part", f"concat('brand', {pick(6, 300)}) brand", "md5(cast(id as string)) label")
table("shops", 2_000, 1, "id shop", f"concat('region', {pick(7, 25)}) region")
table("points", 900_000, 6, *(f"{pick(8 + axis, 10_000)} / 100 + 40 * (id % 4) x{axis}" for axis in range(4)))

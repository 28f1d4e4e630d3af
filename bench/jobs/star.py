"""SQL with three joins, an aggregate and a window."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("star").getOrCreate()
for name in ("items", "baskets", "parts", "shops"):
    spark.read.parquet(f"{sys.argv[1]}/{name}").createOrReplaceTempView(name)
spark.sql("""
    SELECT *, rank() OVER (PARTITION BY region ORDER BY cents DESC) place
    FROM (SELECT region, brand, day DIV 31 month, sum(cents) cents
          FROM items JOIN baskets USING (basket) JOIN parts USING (part) JOIN shops USING (shop)
          GROUP BY ALL)
""").write.parquet(sys.argv[2])

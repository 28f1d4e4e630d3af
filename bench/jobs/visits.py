"""Each visitor's pages in time order, and the gaps between them: a window over a shuffle."""

import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("visits").getOrCreate()
spark.read.csv(sys.argv[1], "visitor string, page string, second long", sep="\t").createOrReplaceTempView("visits")
spark.sql("""
    SELECT page, count(*) views, sum(gap) seconds
    FROM (SELECT page, second - min(second) OVER (PARTITION BY visitor) gap FROM visits)
    GROUP BY page
""").write.parquet(sys.argv[2])

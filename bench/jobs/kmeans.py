"""Six rounds of k-means in Python workers, over a cached RDD."""

import math
import sys

from pyspark.sql import SparkSession

spark = SparkSession.builder.appName("kmeans").getOrCreate()
points = spark.read.parquet(f"{sys.argv[1]}/points").rdd.map(tuple).cache()
centres = [(20.0 * k,) * 4 for k in range(1, 9)]
for _ in range(6):
    sums = (
        points.map(lambda p, at=centres: (min(range(len(at)), key=lambda k: math.dist(p, at[k])), (*p, 1)))
        .reduceByKey(lambda a, b: tuple(map(sum, zip(a, b, strict=True))))
        .values()
        .collect()
    )
    centres = sorted(tuple(x / total[-1] for x in total[:-1]) for total in sums)
spark.sparkContext.parallelize(centres, 1).saveAsTextFile(sys.argv[2])

"""The Spark jobs of bench/scheduled.py, over a taxi company's trips.

`make ROOT SIZE...` writes the inputs. `JOB INPUT FOLDER` overwrites a table in FOLDER, as text for checking.
"""

import sys

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

TRIPS, RIDERS = 1_000_000, 400_000


def make(spark, root, *sizes):
    for size in sizes:
        ranges = {"rider": RIDERS, "driver": 2000, "zone": 40, "minute": 1440, "cents": 9000}
        columns = [f"pmod(xxhash64(id, '{name}{size}'), {count}) {name}" for name, count in ranges.items()]
        stops = "concat_ws('-', transform(sequence(1, 8), n -> conv(pmod(xxhash64(id, n), 1296), 10, 36))) stops"
        trips = spark.range(0, round(TRIPS * float(size)), 1, 4).selectExpr(*columns, stops)
        trips.write.mode("overwrite").parquet(f"{root}/{size}/trips")
        riders = spark.range(0, RIDERS, 1, 2).selectExpr("id rider", "pmod(hash(id), 300) town", "md5(string(id)) card")
        riders.write.mode("overwrite").parquet(f"{root}/{size}/riders")
        spark.read.parquet(f"{root}/{size}/trips").write.mode("overwrite").csv(f"{root}/{size}/lines")


def loyalty(read):
    """A join of two large tables, and two aggregates."""
    spent = read("trips").join(read("riders"), "rider").groupBy("town", "card").agg(sql.sum("cents").alias("cents"))
    return spent.groupBy("town").agg(sql.count("*").alias("cards"), sql.max("cents").alias("most"))


def dashboards(read):
    """Three aggregates of one cached table."""
    trips = read("trips").drop("stops").cache()
    zones, drivers, minutes = (
        trips.groupBy(sql.lit(key).alias("kind"), sql.col(key).alias("key")).agg(sql.sum("cents").alias("cents"))
        for key in ("zone", "driver", "minute")
    )
    return zones.union(drivers).union(minutes)


def tariffs(read):
    """A Python function on every fourth trip."""

    @sql.udf("long", useArrow=False)
    def fare(stops, minute):
        return sum(int(stop, 36) for stop in stops.split("-")) * (2 if minute < 360 else 1)

    trips = read("trips").where("driver % 4 = 0")
    return trips.groupBy("driver").agg(sql.sum(fare("stops", "minute")).alias("fares"))


def routes(read):
    """Shuffles every column."""
    routes = sql.count_distinct("stops", "rider", "driver", "minute", "cents")
    return read("trips").groupBy("zone").agg(routes.alias("routes"))


def zones(read):
    """Only for a rehearsal."""
    return read("trips").groupBy("zone").count()


def main(job, source, *rest):
    spark = SparkSession.builder.getOrCreate()
    if job == "make":
        make(spark, source, *rest)
    else:
        query = {query.__name__: query for query in (loyalty, dashboards, tariffs, routes, zones)}[job]
        table = query(lambda name: spark.read.parquet(f"{source}/{name}"))
        table.write.mode("overwrite").format("csv").option("path", *rest).saveAsTable(job)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])

"""The queries that bench/record_hive.py runs on the sandbox, with their tables and the settings drawn for them."""

import random
import subprocess

import numpy as np

from troika_agent.connection import Connection
from troika_sim.values import MB

DATABASE = "shop"
_ORDERS, _ORDER_FILES, _CUSTOMERS, _ITEMS = 1_200_000, 12, 150_000, 2_000
_TEXT = "row format delimited fields terminated by ','"
_TABLES = f"""
create database if not exists {DATABASE};
use {DATABASE};
create external table orders (id bigint, customer int, item int, cents int, day string) {_TEXT} location '/shop/orders';
create external table customers (id int, name string, region string) {_TEXT} location '/shop/customers';
create external table items (id int, kind string) {_TEXT} location '/shop/items';
analyze table orders compute statistics for columns;
analyze table customers compute statistics for columns;
analyze table items compute statistics for columns;
set tez.grouping.min-size={MB};
set tez.grouping.max-size={4 * MB};
create table orders_orc stored as orc as select * from orders;
"""

QUERIES = {
    "regions": """
        select c.region, o.item, count(*), sum(o.cents)
        from orders o join customers c on o.customer = c.id group by c.region, o.item""",
    "baskets": """
        select customer, count(distinct item), sum(cents), max(day) from orders_orc group by customer""",
    "top-orders": """
        select customer, id, cents from (
            select customer, id, cents, rank() over (partition by customer order by cents desc) place from orders_orc
        ) ranked where place <= 2""",
    "kinds": """
        select i.kind, c.region, o.day, sum(o.cents) total
        from orders_orc o join customers c on o.customer = c.id join items i on o.item = i.id
        group by i.kind, c.region, o.day order by total desc, i.kind, c.region, o.day""",
    "big-days": """
        select o.day, count(*), sum(o.cents)
        from orders o join (select customer, avg(cents) usual from orders group by customer) u
        on o.customer = u.customer where o.cents > u.usual group by o.day""",
    "regulars": """
        select c.region, count(*), max(r.cents)
        from (select customer, count(distinct day) days, sum(cents) cents from orders group by customer) r
        join customers c on r.customer = c.id where r.days > 6 group by c.region""",
    "best-items": """
        select kind, item, cents, rank() over (partition by kind order by cents desc) place from (
            select i.kind, o.item, sum(o.cents) cents
            from orders_orc o join items i on o.item = i.id where o.day < '2026-02-22' group by i.kind, o.item
        ) sold""",
}
HELD_OUT = ("regulars", "best-items")
"""Nobody looks at their runs until the model is frozen."""
RUNS = 8
"""Of each query. The first and the fifth have the defaults."""


def drawn(name: str, number: int) -> dict[str, object]:
    """Seeded settings for a query's nth run."""
    if number % 4 == 0:
        return {}
    choose = random.Random(f"{name}-{number}").choice
    groupings = [
        {},
        {"tez.grouping.min-size": 256 * MB},
        {"tez.grouping.min-size": 16 * MB},
        {"tez.grouping.min-size": 2 * MB, "tez.grouping.max-size": 8 * MB},
        {"tez.grouping.min-size": 2 * MB, "tez.grouping.split-waves": 1.0},
        {"tez.grouping.min-size": 2 * MB, "tez.grouping.split-waves": 3.0},
    ]
    return choose(groupings) | {
        "hive.exec.reducers.bytes.per.reducer": choose([16 * MB, 32 * MB, 64 * MB, 256 * MB]),
        "hive.tez.auto.reducer.parallelism": choose(["false", "false", "true"]),
        "hive.auto.convert.join.noconditionaltask.size": choose([1, 10_000_000, 200_000_000]),
        "hive.tez.container.size": choose([768, 1024, 1536, 2048, 3072]),
        "tez.runtime.io.sort.mb": choose([10, 32, 100, 200]),
        "tez.am.container.reuse.enabled": choose(["true"] * 5 + ["false"]),
    }


def make_tables(cluster: Connection) -> None:
    rng = np.random.default_rng(0)
    highest = (_CUSTOMERS, _ITEMS, 50_000, 28)
    for part, ids in enumerate(np.array_split(np.arange(_ORDERS), _ORDER_FILES)):
        rows = zip(ids.tolist(), rng.integers(0, highest, (len(ids), len(highest))).tolist(), strict=True)
        text = "".join(f"{id_},{who},{item},{cents},2026-02-{day + 1:02}\n" for id_, (who, item, cents, day) in rows)
        cluster.hdfs.write(f"/shop/orders/part-{part:02}", text.encode())
    names = rng.integers(0, 2**62, _CUSTOMERS).tolist()
    customers = "".join(f"{id_},customer-{name:016x},region-{id_ % 25}\n" for id_, name in enumerate(names))
    cluster.hdfs.write("/shop/customers/part-00", customers.encode())
    cluster.hdfs.write("/shop/items/part-00", "".join(f"{id_},kind-{id_ % 40}\n" for id_ in range(_ITEMS)).encode())
    subprocess.run(["beeline", "-e", _TABLES], check=True)

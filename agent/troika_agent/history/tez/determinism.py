"""Finds what in a query's text could make its answer follow how rows are divided among tasks.

Only what is known to be safe passes. A history has no plan of Hive's operators, so the text is all there is.
"""

from collections.abc import Iterable, Sequence

from troika_agent.history.hive_queries import LITERAL
from troika_sim.engines.tez.details import Hazard

_BEFORE_A_BRACKET = """
    all and any array as between by case char cube decimal distinct else except exists from grouping having in intersect
    join like map named_struct not on or over overwrite partition partitioned rollup select sets some struct
    tblproperties then union using values varchar when where
"""
_FUNCTIONS = """
    avg corr count covar_pop covar_samp cume_dist dense_rank max min percent_rank percentile rank std stddev stddev_pop
    stddev_samp sum var_pop var_samp variance
    abs acos asin atan bin bround cbrt ceil ceiling conv cos degrees exp floor greatest hex least ln log log10 log2 mod
    negative pmod positive pow power radians round sign sin sqrt tan unhex width_bucket
    cast coalesce if isnotnull isnull nullif nvl
    add_months current_date current_timestamp date date_add date_format date_sub datediff day dayofmonth dayofweek
    extract from_unixtime from_utc_timestamp hour last_day minute month months_between next_day quarter second to_date
    to_unix_timestamp to_utc_timestamp trunc unix_timestamp weekofyear year
    ascii base64 char_length chr concat concat_ws crc32 decode encode find_in_set format_number get_json_object hash
    initcap instr json_tuple lcase length levenshtein locate lower lpad ltrim md5 parse_url printf regexp_extract
    regexp_replace repeat replace reverse rpad rtrim sha1 sha2 space split str_to_map substr substring substring_index
    translate trim ucase unbase64 upper
    array_contains explode map_keys map_values posexplode size sort_array
"""
_KNOWN = {*_BEFORE_A_BRACKET.split(), *_FUNCTIONS.split()}
_BEFORE_A_TABLE = ("table", "into", "exists")
_CLAUSES: dict[str, Hazard] = {
    "limit": "limit",
    "tablesample": "sample",
    "transform": "user code",
    "rows": "row frame",
    "sort": "row order",
    "cluster": "row order",
    "distribute": "row order",
}


def _reads_a_view(words: list[str], scanned: Iterable[str], tables_read: Sequence[str]) -> bool:
    """Then it reads a table that its text does not name. A view may have the name of its table, in another database."""
    names = [table.lower().rpartition(".")[2] for table in tables_read]
    aliases = [name.lower().rpartition(".")[2] for name in scanned]
    text = " ".join(words).replace(" . ", ".").split()
    ambiguous = [table.lower() for table, name in zip(tables_read, names, strict=True) if names.count(name) > 1]
    return not ({*names, *aliases} <= set(words) and set(ambiguous) <= set(text))


def hazards(words: list[str], scanned: Iterable[str], tables_read: Sequence[str] = ()) -> tuple[Hazard, ...]:
    """`scanned` has the name or alias of each table that its DAG reads, and `tables_read` the hook's full names."""
    if not words:
        return ("no text",)
    found = {_CLAUSES[word] for word in words if word in _CLAUSES}
    for before, word, after in zip(["", *words], words, words[1:], strict=False):
        is_call = after == "(" and word.isidentifier() and before not in _BEFORE_A_TABLE
        if is_call and (word not in _KNOWN or before == "."):
            found.add("function")
        if (word, after) == ("using", LITERAL):  # MAP and REDUCE are other words for TRANSFORM.
            found.add("user code")
    if _reads_a_view(words, scanned, tables_read):
        found.add("view")
    return tuple(sorted(found))

"""The messages of Tez's HistoryLogger.proto and Hive's HiveEvents.proto, with the fields that Troika uses.

A string is declared as bytes, which is the same on the wire and need not be valid UTF-8.
"""

from troika_agent.client.messages import Field, field, message_classes, nested

_CLASSES = message_classes(
    "tez_history.proto",
    {
        "KVPair": [field(1, "key", Field.TYPE_BYTES), field(2, "value", Field.TYPE_BYTES)],
        "HistoryEvent": [
            field(1, "event_type", Field.TYPE_BYTES),
            field(2, "event_time", Field.TYPE_INT64),
            field(3, "user", Field.TYPE_BYTES),
            field(6, "dag_id", Field.TYPE_BYTES),
            field(7, "vertex_id", Field.TYPE_BYTES),
            field(9, "task_attempt_id", Field.TYPE_BYTES),
            nested(10, "event_data", "KVPair", Field.LABEL_REPEATED),
        ],
        "HiveHookEvent": [
            field(1, "event_type", Field.TYPE_BYTES),
            field(2, "query_id", Field.TYPE_BYTES),
            field(5, "request_user", Field.TYPE_BYTES),
            field(9, "tables_written", Field.TYPE_BYTES, Field.LABEL_REPEATED),
            field(10, "tables_read", Field.TYPE_BYTES, Field.LABEL_REPEATED),
            nested(50, "other_info", "KVPair", Field.LABEL_REPEATED),
        ],
    },
)

HistoryEvent = _CLASSES["HistoryEvent"]
HiveHookEvent = _CLASSES["HiveHookEvent"]

"""Reads the file of HiveProtoLoggingHook, the only place that has the settings of a query in a running session."""

import contextlib
from typing import BinaryIO, NamedTuple

import msgspec

from troika_agent.history.tez import configuration
from troika_agent.history.tez.events import decode, naming_damage, parsed
from troika_sim.errors import InputError


class HookRecord(NamedTuple):
    conf: dict[str, str]
    user: str
    """The client's, where the DAG has only the server's."""
    tables_written: tuple[str, ...]
    tables_read: tuple[str, ...]
    """Views, and the tables behind them too."""


def read_hook(stream: BinaryIO, where: object) -> dict[str, HookRecord]:
    """By query id. A server appends all its queries to one file, so those before any damage still count."""
    from troika_agent.history.tez.messages import HiveHookEvent

    records = {}
    with contextlib.suppress(InputError), naming_damage(stream, where):
        for event in parsed(stream, HiveHookEvent):
            conf = next((pair.value for pair in event.other_info if pair.key == b"CONF"), None)
            if event.event_type == b"QUERY_SUBMITTED" and conf:
                records[decode(event.query_id)] = HookRecord(
                    conf=configuration.wanted(msgspec.json.decode(decode(conf))),
                    user=decode(event.request_user),
                    tables_written=tuple(map(decode, event.tables_written)),
                    tables_read=tuple(map(decode, event.tables_read)),
                )
    return records

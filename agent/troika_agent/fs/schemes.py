"""Which URIs Troika can reach. An error here never quotes one, as an object store's URI may hold its keys."""

import re
from collections.abc import Mapping

from troika_agent.files import ElsewhereError
from troika_agent.fs.base import split

S3_SCHEMES = ("s3a", "s3")
STORE_SCHEMES = (*S3_SCHEMES, "gs", "abfs", "abfss")
"""Only S3 is written to."""
ALL_STORE_SCHEMES = (*STORE_SCHEMES, "s3n", "wasb", "wasbs", "adl", "oss", "cos", "cosn", "obs", "swift")
"""With those that a history may name, and Troika cannot reach."""
CLUSTER_SCHEMES = ("hdfs", "viewfs")
_BUCKET = r"[A-Za-z0-9][\w.-]*"


def is_in_store(uri: str) -> bool:
    return split(uri).scheme in STORE_SCHEMES


def store_bytes_read(counters: Mapping[str, int]) -> int:
    """From a task's FileSystemCounter group."""
    return sum(counters.get(f"{scheme.upper()}_BYTES_READ", 0) for scheme in ALL_STORE_SCHEMES)


def refuse_unreadable(uri: str) -> None:
    scheme, authority, _ = split(uri)
    if scheme in CLUSTER_SCHEMES:
        return
    if scheme not in STORE_SCHEMES:
        known = ", ".join(f"{name}://" for name in (*CLUSTER_SCHEMES, *STORE_SCHEMES))
        subject = f"{scheme}:// paths are" if scheme else "That URI is"
        raise ElsewhereError(f"{subject} not supported. Troika reads {known} and this host's files.")
    is_azure = scheme.startswith("abfs")
    if not re.fullmatch(rf"{_BUCKET}@{_BUCKET}" if is_azure else _BUCKET, authority, re.ASCII):
        form = "CONTAINER@ACCOUNT.dfs.core.windows.net" if is_azure else "BUCKET"
        raise ElsewhereError(f"Write {scheme}:// paths as {scheme}://{form}/PATH. Keys belong in core-site.xml.")


def refuse_unwritable(uri: str) -> None:
    refuse_unreadable(uri)
    if (scheme := split(uri).scheme) not in (*CLUSTER_SCHEMES, *S3_SCHEMES):
        raise ElsewhereError(f"Troika only reads {scheme}:// paths. It writes to HDFS and to S3.")

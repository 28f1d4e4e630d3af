"""Files on HDFS, through WebHDFS."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from troika_agent.rest import RefusedError, Service
from troika_sim.errors import InputError, TroikaError


@dataclass(frozen=True)
class Entry:
    path: str
    is_folder: bool
    size_bytes: int
    block_bytes: int
    modified_ms: int
    owner: str
    permission: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]


class Hdfs:
    def __init__(self, service: Service, uri: str) -> None:
        self.service, self.uri = service, uri
        self.home = f"/user/{service.user}"

    def absolute(self, path: str) -> str:
        """The path on this file system that a job means by this path or URI."""
        if "://" in path:
            scheme, _, rest = path.partition("://")
            authority, _, inside = rest.partition("/")
            if scheme != "hdfs" or urlsplit(f"//{authority}").hostname not in (None, urlsplit(self.uri).hostname):
                raise InputError(f"{scheme}://.../{inside}: only paths on {self.uri} are supported so far.")
            path = f"/{inside}"
        return (path if path.startswith("/") else f"{self.home}/{path}").rstrip("/") or "/"

    def status(self, path: str) -> Entry | None:
        found = self._ask(path, "GETFILESTATUS")
        return None if found is None else _entry(self.absolute(path), found["FileStatus"])

    def entries(self, path: str) -> list[Entry]:
        """A folder's children, a file itself, or nothing for a missing path."""
        found = self._ask(path, "LISTSTATUS")
        return [_entry(self.absolute(path), item) for item in found["FileStatuses"]["FileStatus"]] if found else []

    def usage(self, path: str) -> tuple[int, int] | None:
        """Bytes under a path, without and with replicas."""
        found = self._ask(path, "GETCONTENTSUMMARY")
        return found and (found["ContentSummary"]["length"], found["ContentSummary"]["spaceConsumed"])

    def block_hosts(self, path: str) -> list[tuple[str, ...]]:
        """The hosts of each block of a file. This operation is in every release; its documented twin is not."""
        found = self._ask(path, "GET_BLOCK_LOCATIONS")
        blocks = found["LocatedBlocks"]["locatedBlocks"] if found else []
        return [tuple(place["hostName"] for place in block["locations"]) for block in blocks]

    def free_bytes(self, path: str) -> int:
        """The space left for replicas under a path: the cluster's, or less where a folder above it has a quota."""
        beans = self.service.get("/jmx", qry="Hadoop:service=NameNode,name=FSNamesystemState")["beans"]
        free = [int(bean["CapacityRemaining"]) for bean in beans]
        while path.strip("/"):
            try:
                quota = (self._ask(path, "GETQUOTAUSAGE") or {}).get("QuotaUsage", {})
            except RefusedError:
                break  # Folders that others own may not be summed, and Hadoop 2 lacks the operation.
            if quota.get("spaceQuota", -1) >= 0:
                free.append(quota["spaceQuota"] - quota["spaceConsumed"])
            path = path.rpartition("/")[0]
        return min(free, default=0)

    def read(self, path: str) -> bytes:
        return self.service.call("GET", self._url(path), {"op": "OPEN"}).content

    def write(self, path: str, data: bytes) -> Entry:
        """Creates or replaces a private file."""
        query = {"op": "CREATE", "overwrite": "true", "permission": "600"}
        redirect = self.service.call("PUT", self._url(path), query, allow_redirects=False)
        self.service.send(redirect.headers["Location"], data)
        if entry := self.status(path):
            return entry
        raise TroikaError(f"{path} vanished from HDFS just after it was written.")

    def make_folder(self, path: str) -> None:
        """Creates a private folder, and any parents."""
        self.service.call("PUT", self._url(path), {"op": "MKDIRS", "permission": "700"})

    def delete(self, path: str) -> None:
        self.service.call("DELETE", self._url(path), {"op": "DELETE", "recursive": "true"})

    def _url(self, path: str) -> str:
        return "/webhdfs/v1" + quote(self.absolute(path))

    def _ask(self, path: str, operation: str) -> Any:
        try:
            return self.service.get(self._url(path), op=operation)
        except RefusedError as error:
            if error.status == 404:
                return None
            raise


def _entry(parent: str, item: Any) -> Entry:
    path = f"{parent.rstrip('/')}/{item['pathSuffix']}" if item["pathSuffix"] else parent
    facts = (item[key] for key in ("length", "blockSize", "modificationTime", "owner", "permission"))
    return Entry(path, item["type"] == "DIRECTORY", *facts)

"""An S3 server on loopback (moto), with made-up keys. Tests reach no other store, and no metadata address."""

import collections
import contextlib
import itertools
import logging
import os
import re
import threading
from dataclasses import dataclass

import pytest

KEY, SECRET = "MADEUPKEY", "madeup-hunter2"
NOWHERE = "http://127.0.0.1:1"
_bucket_numbers = itertools.count()
"""All the servers of one process share moto's buckets."""


@contextlib.contextmanager
def only_on_loopback():
    """For this process and its children, whatever credentials this host has."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in {
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": NOWHERE,
            "AWS_CONFIG_FILE": os.devnull,
            "BOTO_CONFIG": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_ACCESS_KEY_ID": "MADEUPOTHER",
            "AWS_SECRET_ACCESS_KEY": "madeup-other",
            "no_proxy": ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")])),
        }.items():
            patch.setenv(name, value)
        yield


class Server:
    """moto takes any key, so this stands before it and refuses all but KEY, in S3's words. It counts the requests."""

    def __init__(self):
        from moto.moto_server.werkzeug_app import create_backend_app

        self._moto = create_backend_app("s3")
        self.url = ""
        self.requests = collections.Counter()
        self.fault = None
        """Called with each request's kind and path. It may give a status and an error code to answer with."""

    def __call__(self, environ, start_response):
        kind = "LIST" if "list-type=2" in environ["QUERY_STRING"] else environ["REQUEST_METHOD"]
        self.requests[kind] += 1
        signed = re.search(r"Credential=([^/]+)/", environ.get("HTTP_AUTHORIZATION", ""))
        key = signed[1] if signed else ""
        fault = (403, "InvalidAccessKeyId") if key != KEY else self.fault and self.fault(kind, environ["PATH_INFO"])
        if not fault:
            return self._moto(environ, start_response)
        start_response(f"{fault[0]} Refused", [("Content-Type", "application/xml")])
        text = f"<Error><Code>{fault[1]}</Code><Message>It was signed with {key}.</Message></Error>"
        return [] if kind == "HEAD" else [text.encode()]

    def new_bucket(self):
        from moto.core import DEFAULT_ACCOUNT_ID
        from moto.s3.models import s3_backends

        backend, name = s3_backends[DEFAULT_ACCOUNT_ID]["aws"], f"bucket-{next(_bucket_numbers)}"
        backend.create_bucket(name, "us-east-1")
        self.fault = None
        self.requests.clear()
        return Bucket(self, backend, name)


@dataclass
class Bucket:
    """Its methods go straight to moto's memory, and not through the code under test."""

    server: Server
    backend: object
    name: str

    @property
    def uri(self):
        return f"s3a://{self.name}"

    @property
    def site(self):
        settings = {
            "endpoint": self.server.url,
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": KEY,
            "secret.key": SECRET,
        }
        return {f"fs.s3a.{key}": value for key, value in settings.items()}

    def put(self, key, data=b""):
        self.backend.put_object(self.name, key, data)

    def get(self, key):
        return self.backend.get_object(self.name, key).value

    def names(self):
        return sorted(self.backend.get_bucket(self.name).keys)

    def uploads(self):
        return sorted(upload.key_name for upload in self.backend.get_bucket(self.name).multiparts.values())


@contextlib.contextmanager
def serving():
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.url = f"http://127.0.0.1:{listener.server_port}"
    threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield server
    finally:
        listener.shutdown()

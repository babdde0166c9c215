"""The one place where pyarrow, on the driver or in a task, gets at an input's files."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from urllib.parse import unquote, urlsplit

import pyarrow as pa
import pyarrow.fs

from logsieve.sources.splits import WhyNot

# With these S3A settings, only Spark reaches the same bytes by the route that the site chose.
_SPARK_ONLY = (
    "accesspoint.arn",
    "custom.signers",
    "delegation.token.binding",
    "proxy.host",
    "requester.pays.enabled",
    "s3.client.factory.impl",
    "security.credential.provider.path",
    "signing-algorithm",
)
_TRANSPARENT_ENCRYPTION = ("", "AES256", "SSE-KMS", "DSSE-KMS")
# Providers that find keys on the machine, as pyarrow does when it is given none.
_ON_THE_MACHINE = re.compile(
    r"(org\.apache\.hadoop\.fs\.s3a\.auth|com\.amazonaws\.auth|software\.amazon\.awssdk\.auth"
    r"\.credentials)\.(EnvironmentVariable|IAMInstance|InstanceProfile|Container|Default(AWS)?"
    r"|WebIdentityToken(File)?)CredentialsProvider(Chain)?"
)


@dataclass(frozen=True)
class FileSystems:
    """Opens files by URI. It travels inside the tasks' function, which no plan or log shows."""

    # The arguments of pyarrow's file system, for each root such as s3a://bucket. They hold secrets.
    remote: Mapping[str, Mapping[str, Any]] = field(default_factory=dict, repr=False)

    def open(self, uri: str) -> pa.NativeFile:
        parts, root = urlsplit(uri), root_of(uri)
        if root not in self.remote:
            return pa.OSFile(unquote(parts.path))
        if root not in self._connected:
            self._connected[root] = _connect(root, self.remote[root])
        bucket = parts.netloc if parts.scheme == "s3a" else ""
        return self._connected[root].open_input_file(bucket + unquote(parts.path))

    @cached_property
    def _connected(self) -> dict[str, pa.fs.FileSystem]:
        return {}

    def __reduce__(self) -> tuple[Any, ...]:
        return FileSystems, (self.remote,)  # A task makes its own connections.


def root_of(uri: str) -> str:
    return "{}://{}".format(*urlsplit(uri)[:2])


def _connect(root: str, arguments: Mapping[str, Any]) -> pa.fs.FileSystem:
    if root.startswith("s3a:"):
        region = arguments["region"] or pa.fs.resolve_s3_region(urlsplit(root).netloc)
        return pa.fs.S3FileSystem(**{**arguments, "region": region})
    try:
        return pa.fs.HadoopFileSystem(**arguments)
    except OSError as error:
        raise WhyNot(
            f"pyarrow cannot reach {root} ({error}). With libhdfs in ARROW_LIBHDFS_DIR and "
            "Hadoop's jars in CLASSPATH, it would be read faster"
        ) from None


def hdfs_arguments(root: str) -> dict[str, Any]:
    """Port 0 stands for a name service, which libhdfs looks up in Hadoop's configuration."""
    port = urlsplit(root).port
    return {"host": root.removesuffix(f":{port}"), "port": port or 0}


def s3_arguments(settings: Mapping[str, str]) -> dict[str, Any]:
    """Translate a bucket's S3A settings, which come without their prefix `fs.s3a.`."""
    given = {name: value.strip() for name, value in settings.items() if value.strip()}
    for name in _SPARK_ONLY:
        if given.get(name, "false") != "false":
            raise WhyNot(f"fs.s3a.{name} is set, which only Spark follows")
    for name in ("encryption.algorithm", "server-side-encryption-algorithm"):
        if given.get(name, "") not in _TRANSPARENT_ENCRYPTION:
            raise WhyNot(f"only Spark can decrypt files under fs.s3a.{name}")

    is_secure = given.get("connection.ssl.enabled", "true").lower() == "true"
    scheme, _, host = given.get("endpoint", "").rstrip("/").rpartition("://")
    arguments: dict[str, Any] = {"scheme": scheme or ("https" if is_secure else "http")}
    region = given.get("endpoint.region")
    if host not in ("", "s3.amazonaws.com"):
        named = re.search(r"\b([a-z]{2}(-[a-z]+)+-\d)\.(vpce\.)?amazonaws\.com", host)
        region = region or (named[1] if named else "us-east-1")
        by_path = given.get("path.style.access", "false").lower() == "true"
        arguments |= {"endpoint_override": host, "force_virtual_addressing": not by_path}
    return arguments | {"region": region} | _credentials(given)


def _credentials(given: Mapping[str, str]) -> dict[str, Any]:
    """Follow S3A's chain of providers to the first that would answer."""
    keys = {"access_key": given.get("access.key"), "secret_key": given.get("secret.key")}
    of_settings: dict[str, dict[str, Any]] = {
        "Temporary": keys | {"session_token": given.get("session.token")},
        "Simple": keys,
        "Anonymous": {"anonymous": True},
    }
    for provider in re.findall(r"[^,\s]+", given.get("aws.credentials.provider", "")):
        if _ON_THE_MACHINE.fullmatch(provider):
            return {}
        own = re.fullmatch(r"org\.apache\.hadoop\.fs\.s3a\.(\w+)AWSCredentialsProvider", provider)
        if not own or own[1] not in of_settings:
            raise WhyNot(
                f"only Spark can ask {provider} for S3's keys. With keys in the settings or on "
                "the machine, reading is faster"
            )
        if all(of_settings[own[1]].values()):
            return of_settings[own[1]]
    raise WhyNot("no provider in fs.s3a.aws.credentials.provider has keys for pyarrow")

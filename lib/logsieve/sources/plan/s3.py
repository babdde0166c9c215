"""Translates the settings of Hadoop's S3A client into the arguments of pyarrow's."""

import re
from collections.abc import Mapping
from typing import Any

from logsieve.sources.splits import WhyNot

# Any setting that is not listed here may choose a route, an identity or a cipher, as
# `endpoint.fips` does. Only Spark is then sure to reach the files in the way that the site chose.
_TRANSLATED = (
    *("access.key", "secret.key", "session.token", "aws.credentials.provider"),
    *("endpoint", "endpoint.region", "path.style.access", "connection.ssl.enabled"),
    *("encryption.algorithm", "server-side-encryption-algorithm"),
)
# Each of these stands for the settings below it too.
_HARMLESS = (
    # Speed and patience.
    *("aal", "analytics.accelerator", "async.drain.threshold", "attempts", "block.size"),
    *("connection.acquisition.timeout", "connection.establish.timeout", "connection.idle.time"),
    *("connection.keepalive", "connection.maximum", "connection.request.timeout"),
    *("connection.timeout", "connection.ttl", "executor.capacity", "experimental.input.fadvise"),
    *("input.async.drain.threshold", "input.fadvise", "max.total.tasks"),
    *("performance.flags", "prefetch", "readahead.range", "retry", "socket", "threads", "vectored"),
    # Listing and writing, which stay with Spark.
    *("acl.default", "buffer.dir", "bulk.delete", "committer", "create", "directory"),
    *("downgrade.syncable.exceptions", "encryption.key", "etag.checksum.enabled", "fast.upload"),
    *("list.version", "metadatastore", "multiobjectdelete", "multipart", "paging.maximum"),
    *("s3guard", "select", "server-side-encryption.key"),
    # Hadoop's own bookkeeping.
    *("audit.enabled", "audit.referrer", "change.detection", "ssl.channel.mode", "user.agent"),
    # These act only through the provider, the file system's class or the copies of a bucket's own.
    *("assumed.role", "impl", "bucket"),
)
_HARMLESS_IF_FALSE = (
    *("access.grants.enabled", "accesspoint.required", "endpoint.fips", "http.signer.enabled"),
    "requester.pays.enabled",
)
_TRANSPARENT_ENCRYPTION = ("", "AES256", "SSE-KMS", "DSSE-KMS")
# Providers that find keys on the machine, as pyarrow does when it is given none.
_ON_THE_MACHINE = re.compile(
    r"(org\.apache\.hadoop\.fs\.s3a\.auth|com\.amazonaws\.auth|software\.amazon\.awssdk\.auth"
    r"\.credentials)\.(EnvironmentVariable|IAMInstance|InstanceProfile|Container|Default(AWS)?"
    r"|WebIdentityToken(File)?)CredentialsProvider(Chain)?"
)


def s3_arguments(settings: Mapping[str, str]) -> dict[str, Any]:
    """Translate a bucket's S3A settings, which come without their prefix `fs.s3a.`."""
    given = {name: value.strip() for name, value in settings.items() if value.strip()}
    for name, value in sorted(given.items()):
        if name not in _TRANSLATED and not _is_harmless(name, value):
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


def _is_harmless(name: str, value: str) -> bool:
    if name in _HARMLESS_IF_FALSE:
        return value.lower() == "false"
    return any(name == known or name.startswith(f"{known}.") for known in _HARMLESS)

"""Hadoop's settings as pyarrow's arguments. Nothing here connects; tests/warehouse does."""

import pytest

from logsieve.sources.file_systems import FileSystems, hdfs_arguments, s3_arguments
from logsieve.sources.splits import WhyNot

# Hadoop 3.3's default, with the line breaks of its core-default.xml.
CHAIN = """
    org.apache.hadoop.fs.s3a.TemporaryAWSCredentialsProvider,
    org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider,
    com.amazonaws.auth.EnvironmentVariableCredentialsProvider,
    org.apache.hadoop.fs.s3a.auth.IAMInstanceCredentialsProvider
"""
KEYS = {"access.key": "id", "secret.key": "hush"}
AS_KEYS = {"access_key": "id", "secret_key": "hush"}
ANONYMOUS = "org.apache.hadoop.fs.s3a.AnonymousAWSCredentialsProvider"


def arguments(settings):
    return s3_arguments({"aws.credentials.provider": CHAIN} | settings)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"endpoint": "s3.amazonaws.com"}, {}),
        ({"endpoint.region": "eu-west-1", "access.key": " "}, {"region": "eu-west-1"}),
        (KEYS, AS_KEYS),
        (KEYS | {"session.token": "t"}, AS_KEYS | {"session_token": "t"}),
        (KEYS | {"aws.credentials.provider": ANONYMOUS}, {"anonymous": True}),
        ({"encryption.algorithm": "SSE-KMS", "requester.pays.enabled": "false"}, {}),
    ],
)
def test_the_first_provider_that_has_keys_wins(settings, expected):
    assert arguments(settings) == {"scheme": "https", "region": None} | expected


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (
            {"endpoint": "http://127.0.0.1:9000/", "path.style.access": "true"},
            ("http", "127.0.0.1:9000", False, "us-east-1"),
        ),
        (
            {"endpoint": "s3.us-gov-west-1.amazonaws.com", "connection.ssl.enabled": "false"},
            ("http", "s3.us-gov-west-1.amazonaws.com", True, "us-gov-west-1"),
        ),
    ],
)
def test_an_endpoint(settings, expected):
    found = arguments(settings)
    names = ("scheme", "endpoint_override", "force_virtual_addressing", "region")
    assert tuple(found[name] for name in names) == expected


@pytest.mark.parametrize(
    ("name", "value", "named"),
    [
        ("aws.credentials.provider", f"com.example.Vault,{CHAIN}", "com.example.Vault"),
        ("aws.credentials.provider", CHAIN.split(",")[1], "no provider"),
        ("encryption.algorithm", "CSE-KMS", "decrypt"),
        ("proxy.host", "proxy.invalid", "proxy.host"),
    ],
)
def test_what_only_spark_can_follow(name, value, named):
    with pytest.raises(WhyNot, match=named):
        arguments({name: value})


def test_keys_do_not_print():
    assert "hush" not in repr(FileSystems({"s3a://logs": arguments(KEYS)}))


def test_a_name_node_or_a_name_service():
    assert hdfs_arguments("hdfs://node:8020") == {"host": "hdfs://node", "port": 8020}
    assert hdfs_arguments("hdfs://prod") == {"host": "hdfs://prod", "port": 0}

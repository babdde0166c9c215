"""Hadoop's settings as pyarrow's arguments. Nothing here connects; tests/warehouse does."""

from pathlib import Path
from xml.etree import ElementTree
from zipfile import ZipFile

import pyspark
import pytest

from logsieve.sources.file_systems import FileSystems, hdfs_arguments
from logsieve.sources.plan.s3 import s3_arguments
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
        ("endpoint.fips", "true", "endpoint.fips"),
        ("access.grants.enabled", "TRUE", "access.grants"),
        ("cross.region.access.enabled", "false", "cross.region"),
        ("client.s3.custom.headers", "tenant=ads", "custom.headers"),
        ("audit.execution.interceptors", "com.example.Signer", "interceptors"),
        ("connection.of.a.later.hadoop", "1", "later.hadoop"),
        ("implicit.route", "private", "implicit.route"),
    ],
)
def test_what_only_spark_can_follow(name, value, named):
    with pytest.raises(WhyNot, match=named):
        arguments({name: value})


def test_hadoops_own_defaults_and_a_sites_tuning_keep_the_direct_reader():
    [jar] = Path(pyspark.__file__).with_name("jars").glob("hadoop-client-api-*.jar")
    with ZipFile(jar) as files:
        properties = ElementTree.fromstring(files.read("core-default.xml"))
    defaults = {
        one.findtext("name").removeprefix("fs.s3a."): one.findtext("value", "")
        for one in properties
        if one.findtext("name", "").startswith("fs.s3a.")
    }
    assert len(defaults) > 50
    tuning = {"committer.name": "magic", "endpoint.fips": "False", "bucket.other.proxy.host": "p"}
    assert s3_arguments(defaults | tuning | KEYS) == arguments(KEYS)


def test_keys_do_not_print():
    assert "hush" not in repr(FileSystems({"s3a://logs": arguments(KEYS)}))


def test_a_name_node_or_a_name_service():
    assert hdfs_arguments("hdfs://node:8020") == {"host": "hdfs://node", "port": 8020}
    assert hdfs_arguments("hdfs://prod") == {"host": "hdfs://prod", "port": 0}

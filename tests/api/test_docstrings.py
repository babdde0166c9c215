"""Runs the examples in the public functions' docstrings, in the order of the manual's page."""

import doctest

import logsieve
from logsieve.cli.arguments import COMMANDS
from logsieve.jobs.demo.sample_log import write_sample_log
from tests.docs.reference import python_page


def test_the_examples_run_and_print_what_they_show(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sample_log("clicks")
    page = python_page().replace("\n```\n", "\n\n")
    examples = doctest.DocTestParser().get_doctest(page, {"logsieve": logsieve}, "python", None, 0)
    called = "".join(example.source for example in examples.examples)
    assert [name for name in COMMANDS if f"logsieve.{name.replace(' ', '.')}(" not in called] == []
    assert not doctest.DocTestRunner().run(examples).failed

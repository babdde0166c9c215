"""Runs the manual: each page's examples in their order, in a folder of its own."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import logsieve
from logsieve.cli.arguments import COMMANDS, parse_arguments
from logsieve.cli.main import main
from logsieve.options.loading import load_settings
from tests.docs import inputs, reference
from tests.docs.examples import PAGES, ROOT, Example, examples_of

# How an example starts, and why it is not run here.
NOT_RUN = {
    "make ": "it sets up the environment that these tests run in",
    "conf/submit ": "it needs a cluster; the job's own flags are checked",
    "NAMESPACE=ads conf/submit": "the same",
    "pip install ": "it changes the environment that these tests run in",
    "INPUT=clicks.parquet": "it needs Docker",
    ">>> ": "it comes from a docstring, which tests/api/test_docstrings.py runs",
    "flowchart": "a diagram",
    "@measure": "it goes into the source, which test_new_measure.py does",
    "Data: ": "a file's content",
    "D = H": "a formula",
    "_states/": "a tree of files",
    "build/spark-4.1/bin/pytest": "`make test-warehouse` runs it",
    "fitted/": "a tree of files",
}
JOBS = {"screen_features.py": "screen", "nightly.py": "nightly"}


def excuse(example):
    starts = (start for start in NOT_RUN if example.text.strip().startswith(start))
    return None if example.language == "text" else next(starts, None)


class Reader:
    """Follows a page as a user would."""

    def __init__(self, spark, wide_log, capsys):
        self._capsys, self._printed = capsys, ""
        self._names = dict.fromkeys(inputs.VARIABLES, spark.read.parquet(str(wide_log)))
        self._names["logsieve"] = logsieve
        shutil.copytree(ROOT / "conf", "conf")
        self._wide_log = wide_log
        for name, text in inputs.FILES.items():
            Path(name).write_text(text, "gbk")

    def follow(self, example, page):
        if example.language == "python":
            exec(example.text, self._names)
        elif example.language == "yaml":
            self._save(example.text, page)
        elif example.language == "text":
            self._compare(example.text)
        elif example.text.startswith("--"):
            self._run(f"logsieve screen log/ --label click --out flags --overwrite {example.text}")
        else:
            assert example.text.startswith("logsieve "), "Make it run, or list it in NOT_RUN."
            self._run(example.text)

    def _run(self, command):
        """A command that should not exit with 0 says so, as in `# exits with 3`."""
        expected = re.search(r"# exits with (\d)", command)
        words = shlex.split(command, comments=True)[1:]
        for folder in (word for word in words if word in inputs.FOLDERS):
            if not Path(folder).exists():
                shutil.copytree(self._wide_log, folder)
        status = main(words)
        self._printed, complaint = self._capsys.readouterr()
        assert status == (int(expected[1]) if expected else 0), complaint

    def _save(self, text, page):
        """A block names its file in its first line, and some command on the page reads it."""
        name = re.match(r"# (\S+\.yaml)\n", text)
        assert name, "Start it with `# NAME.yaml`."
        Path(name[1]).write_text(text, "utf-8")
        is_read = any(f"--config {name[1]}" in other.text for other in page)
        assert is_read, f"No command on the page has --config {name[1]}."

    def _compare(self, shown):
        """Each line starts a line that the last command printed, but for its spacing."""
        printed = [" ".join(line.split()) for line in self._printed.splitlines()]
        for line in shown.splitlines():
            start = " ".join(line.split()).removesuffix("...").strip()
            assert any(one.startswith(start) for one in printed), f"{line}\n{self._printed}"


@pytest.fixture(scope="module")
def wide_log(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual") / "log"
    inputs.write_wide_log(folder)
    return folder


@pytest.fixture
def reader(spark, wide_log, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    # Spark ML takes a relative path from Java's working directory.
    files = spark._jvm.org.apache.hadoop.fs.FileSystem.getLocal(spark._jsc.hadoopConfiguration())
    earlier = files.getWorkingDirectory()
    files.setWorkingDirectory(spark._jvm.org.apache.hadoop.fs.Path(str(tmp_path)))
    yield Reader(spark, wide_log, capsys)
    files.setWorkingDirectory(earlier)


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if not all(map(excuse, examples_of(page)))],
    ids=lambda page: page.stem,
)
def test_the_examples_run(reader, page):
    examples = examples_of(page)
    for example in examples:
        try:
            if not excuse(example):
                reader.follow(example, examples)
        except Exception as failure:
            raise AssertionError(f"{page.name}:{example.line}: {example.text}") from failure


@pytest.mark.parametrize(
    "example",
    [
        Example("shell", "logsieve screen log/ --lable click --out out", 1),
        Example("shell", "cat out/features", 1),
        Example("ruby", "puts 1", 1),
        Example("yaml", "# unread.yaml\nlabel: click", 1),
        Example("text", "what was never printed", 1),
    ],
    ids=lambda example: example.text,
)
def test_a_wrong_or_unknown_example_fails(reader, example):
    with pytest.raises(AssertionError):
        reader.follow(example, [example])


def test_every_excuse_is_needed():
    assert {excuse(one) for page in PAGES for one in examples_of(page)} - {None} == set(NOT_RUN)


def test_the_generated_pages_are_current():
    for path, text in reference.pages().items():
        assert path.read_text("utf-8") == text, "Run `python -m tests.docs.reference`."


def test_every_column_has_a_meaning():
    assert not re.search(r"\|  \|$|one row per \.", reference.tables_page(), re.MULTILINE)


def settings_of(words):
    options = parse_arguments(words)
    model = COMMANDS[options.pop("command")].settings
    del options["inputs"]
    if options["config"]:
        options["config"] = ROOT / "conf" / Path(options["config"]).name
    return load_settings(model, options)


def test_submitted_jobs_have_valid_flags():
    commands = [e.text for p in PAGES for e in examples_of(p) if "submit" in (excuse(e) or "")]
    assert commands
    for command in commands:
        job, flags = re.search(r"jobs/(\w+\.py) (.*)", command).groups()
        assert settings_of([*JOBS[job].split(), *shlex.split(flags)]).out


@pytest.mark.parametrize("path", sorted(ROOT.glob("conf/*.yaml")), ids=lambda path: path.name)
def test_a_configuration_suits_the_commands_in_its_comments(path):
    commands = re.findall(r"^# logsieve (.*)", path.read_text("utf-8"), re.MULTILINE)
    assert any(f"--config conf/{path.name}" in command for command in commands)
    for command in commands:
        assert settings_of(shlex.split(command)).out


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]

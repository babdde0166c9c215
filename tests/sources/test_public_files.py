"""Every public file, as its makers saved it, runs with the obvious flags or is refused."""

import pytest
from pytest import approx

import logsieve
from tests.sparkless import feature, rows

BARE = {"no_header": True}
# The label and flags; then the rows, the features without the time, and any positives.
RUN = {
    "adult/adult.data": ("_c14", BARE, 32_561, 14, 7_841),
    "agaricus-libsvm/agaricus.txt.test": ("label", {}, 1_611, 116, 776),
    "assistments/assistments17_test.tsv": ("correct", {}, 90_586, 3, 38_239),
    "avazu/train.csv": ("click", {}, 8_087, 22, 1_397),
    "bank-marketing/bank-additional.csv": ("y", {}, 4_119, 20, 451),
    "criteo/test.txt": ("_c0", BARE, 2_000, 39, 454),
    "criteo/train.tiny.csv": ("Label", {}, 1_999, 40, 418),
    "criteo/train.txt": ("_c0", BARE, 8_000, 39, 1_728),
    "german-credit/german.data": ("_c20", BARE, 1_000, 20, 300),
    "ltr/mq2008_fold1_test.txt": ("label", {}, 1_012, 41, None),
    "ltr/rank.test": ("label", {}, 768, 217, None),
    "open-bandit/men.csv": ("click", {}, 10_000, 42, 46),
    "peng-mrmr/test_colon_s3.csv": ("class", {}, 62, 2_000, 22),
    "peng-mrmr/test_lung_s3.csv": ("class", {"task": "classification"}, 73, 325, None),
    "taobao-ad/test_sample.csv": ("clk", {"lists": "click_sequence=^"}, 100, 17, 4),
    "taobao-ad/train_sample.csv": ("clk", {"lists": "click_sequence=^"}, 100, 17, 4),
    "trec-eval/qrels.rel_level": ("_c3", BARE, 3_681, 3, None),
    "trec-eval/qrels.test": ("_c3", BARE, 3_681, 3, 561),
    "weka/soybean.csv": ("class", {}, 683, 35, None),
    "weka/vote.csv": ("Class", {}, 435, 16, 168),
    "wine-quality/winequality-red.csv": ("quality", {}, 1_599, 11, None),
}
# How the only warnings start. Of the 1,599 wines, 240 repeat an earlier line.
WARNED = {"wine-quality/winequality-red.csv": ["About 15% of the rows are copies"]}
# The label and the feature, and NIST's certified R² of the one on the other.
NIST = {
    "nist-strd/AtmWtAg.dat": ("AgWt", "Instrument", 0.257426544538321),
    "nist-strd/Norris.dat": ("y", "x", 0.999993745883712),
    "nist-strd/SiRstv.dat": ("Resistance", "Instrument", 0.190999039051129),
    **{f"nist-strd/SmLs0{n}.dat": ("Response", "Treatment", 0.482758620689655) for n in (1, 4)},
    **{f"nist-strd/SmLs0{n}.dat": ("Response", "Treatment", 0.470712773465067) for n in (3, 6)},
}
REFUSED = {"avazu/avazu_1w.txt": "24 names.*25 fields.*row number"}
NO_LABEL = {
    "README.md",
    "agaricus-libsvm/featmap.txt",
    "diversity/kuncheva_oracle.csv",
    "ltr/rank.test.query",
    "madelon/madelon_train.data",
    "madelon/madelon_train.labels",
    "online-retail/online_retail.parquet",
    "trec-eval/results.test",
}


def test_no_file_is_left_out(data):
    found = {path.relative_to(data).as_posix() for path in data.rglob("*") if path.is_file()}
    assert found == {*RUN, *NIST, *REFUSED, *NO_LABEL}


@pytest.mark.parametrize("name", RUN)
def test_a_labelled_table_runs(spark, data, name):
    label, options, row_count, features, positives = RUN[name]
    result = logsieve.screen(data / name, label, **options)
    [run] = rows(result, "runs")
    assert (run["rows_read"], run["rows_used"]) == (row_count, row_count)
    assert len(result.features) == features
    assert [one.partition(":")[0] for one in run["warnings"]] == WARNED.get(name, [])
    assert (run["task"] == "binary") == bool(positives)
    if positives:
        assert run["label_mean"] == approx(positives / row_count)


@pytest.mark.parametrize("name", REFUSED)
def test_a_faulty_one_is_refused_with_the_cause(spark, data, name):
    with pytest.raises(logsieve.InputError, match=REFUSED[name]):
        logsieve.screen(data / name, "click")


@pytest.mark.parametrize("name", NIST)
def test_an_aligned_table_gives_the_certified_result(spark, data, name):
    label, column, certified = NIST[name]
    found = feature(logsieve.screen(data / name, label), column)
    explained = found["pearson"] ** 2 if column == "x" else found["eta_squared"]
    assert explained == approx(certified, rel=1e-7)


def test_no_header_does_not_misread_a_description(spark, data):
    with pytest.raises(logsieve.InputError, match="description above a header"):
        logsieve.screen(data / "nist-strd/Norris.dat", "_c1", no_header=True)

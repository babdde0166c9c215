import pytest

from logsieve.errors import percent


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (1e-7, "<0.001%"),
        (0.00012, "0.012%"),
        (-0.1234, "-12.3%"),
        (0.9999, ">99.9%"),
        (1, "100%"),
        (12.345678, "1,235%"),
    ],
)
def test_a_percentage_has_no_exponent_and_is_not_rounded_to_none_or_all(share, text):
    assert percent(share) == text

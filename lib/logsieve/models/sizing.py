"""How many rows a job samples."""

from dataclasses import dataclass

from logsieve import limits
from logsieve.errors import InputError


@dataclass(frozen=True)
class SampleSize:
    """By default a sample holds about `values` values, in `least` to `most` rows."""

    values: int
    least: int
    most: int
    # The most values that a user may ask for.
    limit: int = limits.SAMPLE_VALUES
    # A row also holds its label, weight and fold. Against the limit it counts as at least this.
    narrowest: int = 1

    def rows(self, columns: int, asked: int | None = None) -> int:
        """Return the rows of a sample of so many columns. `asked` is --sample-rows."""
        affordable = self.limit // max(columns, self.narrowest)
        if asked is None:
            return min(max(self.values // columns, self.least), self.most, affordable)
        if asked > affordable:
            raise InputError(
                f"With {columns:,} features, --sample-rows can be {affordable:,} at most."
            )
        return asked

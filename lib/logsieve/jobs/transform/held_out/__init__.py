"""Keeps each row's own label out of its woe and target. docs/design/held-out-rows.md says how."""

"""Pure functions from states to numbers. No Spark. docs/measures.md has the definitions."""

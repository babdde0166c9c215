"""What each key did before each row. docs/design/history.md explains the method."""

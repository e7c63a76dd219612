"""The published suites of test problems, each with its protocol."""

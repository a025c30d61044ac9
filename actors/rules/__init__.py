"""The rules, as pure functions over records. The time is always an argument."""

"""Files that people bring: from cells to checked rows to schedules."""

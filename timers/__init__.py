"""Know about time, with no I/O: the wheel, recurrence and calendars."""

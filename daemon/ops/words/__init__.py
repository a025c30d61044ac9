"""Payments, schedules and the audit log, in the words that staff use."""

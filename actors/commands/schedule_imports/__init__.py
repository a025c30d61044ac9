"""Importing schedules in bulk."""

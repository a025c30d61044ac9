"""The steps of a schedule's edit: moving its end, and checking what the edit has made.

The edit itself is `schedules.edit`, and its rules are in `actors/rules/schedules`.
"""

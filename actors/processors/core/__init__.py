"""The operator's own core system.

`processor` makes book payments. `funding` moves the money of payments on other rails into and out
of users' core accounts. Both name their transfers as `keys` does, and call through `connection`.
"""

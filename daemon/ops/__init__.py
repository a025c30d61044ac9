"""What staff can see and do, described once for both the console and the terminal.

Each is a client of the admin API, which alone checks scopes and writes the audit log.
"""

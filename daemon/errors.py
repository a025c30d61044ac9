"""A reason to stop that a person can act on. The command line prints it without a traceback."""


class CannotProceed(Exception):
    pass

"""A seeded simulation: the real daemon, through months of users' actions and of faults.

`plan` draws everything from the seed, `run` carries it out through the `network`, and `auditor`
judges what the providers were left with.
"""

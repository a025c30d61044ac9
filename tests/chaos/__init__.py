"""Real processes under real signals, on a replicated PostgreSQL: python -m tests.chaos.run"""

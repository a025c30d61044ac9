"""What the tests run on: a real PostgreSQL, and real daemons and a simulator over real HTTP."""

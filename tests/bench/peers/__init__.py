"""The same card payment, as a team would write it on a job queue. They run in their own venv:

python -m tests.bench.peers.on_pgqueuer (enqueue | work) DATABASE_URL PROVIDER_URL COUNT
"""

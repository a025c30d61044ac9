"""Remember: records and their states, SQL, migrations, leases and the embedded cluster."""

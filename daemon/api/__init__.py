"""The user API, the admin API, and what the two share."""

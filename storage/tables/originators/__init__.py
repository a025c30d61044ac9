"""What business originators may send: their company ids, their exposure and their approvals."""

"""ACH, wires and instant payments through Increase's API."""

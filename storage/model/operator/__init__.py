"""The operator's side of payments: their rails, core, originators and sanctions list."""

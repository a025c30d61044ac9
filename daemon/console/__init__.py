"""The staff's console: pages made on the server, with no script and nothing from outside."""

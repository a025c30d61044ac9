"""Be a process: settings, commands, wiring, the two HTTP APIs and metrics."""

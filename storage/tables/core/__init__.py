"""What has moved, and has yet to move, in the operator's core."""

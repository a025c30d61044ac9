"""What staff can do: each action's route, what it asks for, and what it then says."""

"""What staff can see, in the console and in a terminal alike."""

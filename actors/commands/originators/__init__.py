"""What business originators may send, who must approve it, and waking what was held for that."""

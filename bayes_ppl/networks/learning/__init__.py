"""Learning a network's tables, and how sure they are."""

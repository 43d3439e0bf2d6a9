"""Learning the edges of a network from a table, and how sure each one is."""

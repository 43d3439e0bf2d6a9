"""The elimination plan: its order, its memory, and the passes that run it."""

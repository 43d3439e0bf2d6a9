"""One view of a ``pm.Model``: its variables, supports, log density, data and reduction."""

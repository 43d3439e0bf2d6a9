"""Matching tables to a model's ``pm.Data``, and copies of the model that hold them."""

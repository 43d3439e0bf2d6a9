"""The tests behind a verdict; NumPy and SciPy on arrays of draws."""

"""The cached sampler, the reader of draws, convergence, and the histogram and mode of draws."""

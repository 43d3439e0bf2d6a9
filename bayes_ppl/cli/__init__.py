"""The bayes-ppl command."""

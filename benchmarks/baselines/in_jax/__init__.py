"""The JAX baseline: a file a model, each with a class Model that derives from training.Baseline."""

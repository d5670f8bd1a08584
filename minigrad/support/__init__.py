"""Printing and writing files safely. It knows nothing of tensors."""

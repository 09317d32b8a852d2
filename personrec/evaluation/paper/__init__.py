"""The methods of Oh et al., on the networks that the product runs."""

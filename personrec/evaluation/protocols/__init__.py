"""What is measured, and how the labels are kept apart."""

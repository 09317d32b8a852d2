"""Reading labelled photos in each supported layout."""

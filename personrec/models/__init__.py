"""The model bundle, its networks, and the engines that run them."""

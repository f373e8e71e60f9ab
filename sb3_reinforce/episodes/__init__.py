"""Playing whole episodes, and the batch that holds them."""

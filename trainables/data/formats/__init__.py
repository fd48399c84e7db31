"""One module per way of storing data. Each opens its files as an ``Origin``, and decodes nothing until asked."""

"""Choosing candidates and the order of their stages. Nothing here needs Ray."""

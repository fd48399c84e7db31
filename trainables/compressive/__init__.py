"""Multilinear compressive learning with prior knowledge (Tran, Gabbouj and Iosifidis, arXiv 2002.07203)."""

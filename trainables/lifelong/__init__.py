"""Lifelong knowledge distillation (Ye and Bors, ICASSP 2023): domains arrive in turn, and earlier ones are gone."""

"""Hyperparameter search for teacher-student pipelines that trains each stage once."""

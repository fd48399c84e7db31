"""The spaces that ship with mclsearch, one YAML file per question."""

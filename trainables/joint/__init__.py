"""One sensor for several domains: lifelong experts remember their streams, and stand in for unlabelled data."""

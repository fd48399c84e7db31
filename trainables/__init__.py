"""What is trained: the stage contract, the store, the training loop, data and the methods."""

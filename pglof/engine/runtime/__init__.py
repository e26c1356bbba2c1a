"""What all of the engine runs on: compiled kernels, threads and the memory limit."""

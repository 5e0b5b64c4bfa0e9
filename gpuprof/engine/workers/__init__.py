"""Where batches are analysed: in threads, in a process for each GPU, or on Ray."""

"""Tables, files, the terminal and plots."""

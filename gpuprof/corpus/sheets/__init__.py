"""Tables as people save them, to text cells under their headers."""

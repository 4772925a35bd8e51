"""What `check`, `sniff` and `status` do."""

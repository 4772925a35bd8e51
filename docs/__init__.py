"""The manual, and the generator of its page of config keys."""

"""Training the two-day forecast: its network, and LightGBM on what that gets wrong."""

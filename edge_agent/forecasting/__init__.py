"""Features, the bundle, the cascade, intervals, baselines and live scores."""

"""The last word on every plan. Nothing here needs a model."""

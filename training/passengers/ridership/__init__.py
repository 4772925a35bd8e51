"""Daily ridership."""

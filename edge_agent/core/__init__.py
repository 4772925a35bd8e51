"""What every part shares: windows, channels, the calendar, parsing and errors."""

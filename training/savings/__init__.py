"""What the agent saved, or would have saved: the bill, the peak and the comfort beside local control."""

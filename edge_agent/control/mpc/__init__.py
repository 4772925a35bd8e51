"""Economic model predictive control (MPC)."""

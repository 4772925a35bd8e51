"""A zone's forecast: features, an LSTM, LightGBM, then online calibration. Start at forecaster.py."""

"""What the models see. builder.py assembles it; each other file computes one family of features."""

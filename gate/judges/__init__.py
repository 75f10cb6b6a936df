"""Model judges, through DeepEval, and their calibration against people's labels."""

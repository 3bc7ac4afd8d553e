"""Metrics, figures and the report. No Keras."""

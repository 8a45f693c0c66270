"""Text features: tokenization, TF-IDF, and the preprocessing step that turns a text column into a few numbers."""

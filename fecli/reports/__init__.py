"""Human-readable reports: one format-independent `Report` per command, rendered as text, Markdown, LaTeX or HTML."""

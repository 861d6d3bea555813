"""Pictures, and the page that shows a run to its client."""

REPORT = "report.html"
PREVIEW = "preview.png"

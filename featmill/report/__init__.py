"""`report.html`: one file that shows a data set, and needs nothing else to open."""

"""A study as one HTML file, which needs no network and runs no script."""

from nextbest.report.page import report_html, write_report

__all__ = ["report_html", "write_report"]

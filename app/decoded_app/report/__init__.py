"""The papers' 30 figures for one store, and a page that sets its numbers beside theirs."""

from decoded_app.report.report_files import write_report

__all__ = ["write_report"]

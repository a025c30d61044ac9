"""Reports for people: the books, statements, the settlement report and the audit log."""

"""Reading the books: receipts and invoices, statements, and the operator's daily file."""

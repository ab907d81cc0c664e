"""What the operating system provides: files, locks and mapped memory."""

"""Ways to show a module or a report: DOT, an HTML page, the terminal."""

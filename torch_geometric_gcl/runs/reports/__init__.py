"""What people read about a run: tables of scores, plots and the HTML page."""

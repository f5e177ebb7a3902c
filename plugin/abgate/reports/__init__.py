"""Tables, charts and pages, for the terminal, the HTML report and the dashboard alike."""

"""The report: one HTML file to pass around. The review page shares its wording and evidence."""

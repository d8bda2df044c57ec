"""What users give: settings, the request of one run, members, and the parsers of their values."""

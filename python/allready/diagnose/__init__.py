"""Rules that name a fault: over surveys and probes here, and over logs in `logs`."""

"""Production: sample traces, keep their history, alert on change, review them, and promote them to cases."""

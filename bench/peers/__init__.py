"""A job file's training step in other frameworks, each with its fastest ordinary settings."""

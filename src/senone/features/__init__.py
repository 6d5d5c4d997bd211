"""Front ends, pipeline steps, the feature cache, and feature files."""

"""Labels, costs, the schema and the sources of samples."""

"""API aggregation: an APIService that names a Service hands its group version to an extension server."""

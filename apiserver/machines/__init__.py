"""What the API, the controllers and a test share with the simulated nodes: their machines, scripts, usage and logs."""

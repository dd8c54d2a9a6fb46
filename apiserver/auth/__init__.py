"""Who is calling, what they may do, and the certificates and tokens that prove it."""

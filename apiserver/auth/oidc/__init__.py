"""Signing in with the JWTs of other issuers, as an AuthenticationConfiguration describes them."""

"""`ringid load`: drives servers or a node, and checks every ID that comes back. Not a public API."""

"""What is searched: spaces, samplers and the spec of a study."""

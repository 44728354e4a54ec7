"""Launch files: a folder of scripts and manifests that a person can read and edit."""

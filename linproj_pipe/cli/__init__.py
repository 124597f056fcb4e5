"""The `linproj` command."""

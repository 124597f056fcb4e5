"""The tables of the pages, as text that one template renders."""

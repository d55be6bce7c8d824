"""Themes and styled text, for every screen, dialog and panel."""

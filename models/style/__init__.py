"""Giving a MODEL a scene's style, with an IP-Adapter."""

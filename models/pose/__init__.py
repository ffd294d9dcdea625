"""Asking a vision LLM for a pose that suits the scene."""

"""Parsing and random expansion of the phrase grammars."""

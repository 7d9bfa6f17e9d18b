"""Scores of what alignment does: reliability, identification and agreement between subjects."""

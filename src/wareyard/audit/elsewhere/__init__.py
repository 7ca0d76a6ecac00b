"""Attacks on a model or a specification that no run made."""

"""Audits a model or a specification that was made elsewhere, from its members and controls."""

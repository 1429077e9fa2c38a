"""The web service, its queue and its workers."""

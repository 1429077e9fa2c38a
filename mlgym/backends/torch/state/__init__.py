"""Python state: finding it, noticing changes to it, and storing it."""

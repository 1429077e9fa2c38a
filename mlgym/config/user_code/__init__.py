"""The user's code, and all that it depends on: source files, values, other files and the environment."""

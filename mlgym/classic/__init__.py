"""The original MLgym's vocabulary, translated into the short spelling. `docs/classic.md` is its manual."""

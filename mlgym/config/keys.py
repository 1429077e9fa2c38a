"""The top-level keys of a config that hold nodes."""

# The kind of each node, and the variant to use when none is written.
NODES = {
    "data": ("data", None),
    "model": ("model", None),
    "loss": ("loss", None),
    "validation": ("validator", "holdout"),
    "sampler": ("sampler", None),
    "scheduler": ("scheduler", None),
    "early_stopping": ("early_stopping", None),
    "checkpointing": ("checkpointing", "last"),
    "collator": ("collator", None),
    "trainer": ("trainer", None),
    "evaluator": ("evaluator", None),
}
NODE_LISTS = {
    "preprocess": ("preprocess", "default"),
    "optimizer": ("optimizer", "adam"),
    "metrics": ("metric", None),
    "post_processors": ("post_processor", None),
    "callbacks": ("callback", None),
}

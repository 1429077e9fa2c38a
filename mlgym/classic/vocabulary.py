"""The original's component types and variants, and the roots that an experiment is built from."""

REGISTRIES = {
    "repository": "DATASET_REPOSITORY",
    "model_registry": "MODEL_REGISTRY",
    "loss_function_registry": "LOSS_FUNCTION_REGISTRY",
    "metric_registry": "METRIC_REGISTRY",
    "prediction_postprocessing_registry": "PREDICTION_POSTPROCESSING_REGISTRY",
    "early_stopping_strategy_registry": "EARLY_STOPPING_STRATEGY_REGISTRY",
    "checkpointing_strategy_registry": "CHECKPOINTING_STRATEGY_REGISTRY",
}
"""By the slot that each fills. They hold nothing here: `mlgym.register` is the one registry."""

ITERATORS = (
    "DATASET_ITERATORS",
    "SPLITTED_DATASET_ITERATORS",
    "COMBINED_DATASET_ITERATORS",
    "IN_MEMORY_DATASET_ITERATORS",
    "SHUFFLED_DATASET_ITERATORS",
    "FILTERED_LABELS_ITERATOR",
    "MAPPED_LABELS_ITERATOR",
    "FEATURE_ENCODED_ITERATORS",
    "ONE_HOT_ENCODED_TARGETS_ITERATOR",
    "ITERATOR_VIEW",
)

ROOTS = {
    "model": "MODEL",
    "trainer": "TRAINER",
    "optimizer": "OPTIMIZER",
    "evaluator": "EVALUATOR",
    "lr_scheduler": "LR_SCHEDULER",
    "early_stopping_strategy": "EARLY_STOPPING_STRATEGY",
    "checkpointing_strategy": "CHECKPOINTING_STRATEGY",
}
NEEDED_ROOTS = ("model", "trainer", "optimizer", "evaluator")

VARIANTS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys([*REGISTRIES.values(), *ITERATORS, *ROOTS.values(), "DATA_COLLATOR"], ("DEFAULT",)),
    **dict.fromkeys(["TRAINER", "TRAIN_COMPONENT", "EVALUATOR", "EVAL_COMPONENT"], ("DEFAULT", "ACCELERATE")),
    "SPLITTED_DATASET_ITERATORS": ("RANDOM",),
    "DATA_LOADER": ("DEFAULT", "FUTURE"),
    "OPTIMIZER": ("DEFAULT", "BUNDLE"),
}

KINDS = {
    **dict.fromkeys(ITERATORS, "data"),
    "MODEL": "model",
    "OPTIMIZER": "optimizer",
    "LR_SCHEDULER": "scheduler",
    "EARLY_STOPPING_STRATEGY": "early_stopping",
    "CHECKPOINTING_STRATEGY": "checkpointing",
    "DATA_COLLATOR": "collator",
}
"""The kind under which a user registers a further variant of a built-in type."""

REPLACEMENTS = {
    **dict.fromkeys(REGISTRIES.values(), "Use DEFAULT, and add your entries with mlgym.register."),
    **dict.fromkeys(["TRAINER", "TRAIN_COMPONENT"], "Use DEFAULT, and name a step of your own in `custom_trainer`."),
    **dict.fromkeys(["EVALUATOR", "EVAL_COMPONENT"], "Use DEFAULT, and name your own in `custom_evaluator`."),
    "DATA_LOADER": "Use FUTURE, with a registered sampler as its `strategy`.",
}
"""For the types that take no further variants."""

DESCRIPTIVE = ("global_config", "model_info", "cv_experiment_information", "nested_cv_experiment_information")
"""Top-level keys that are never built."""

FOLD_INDICES = "id_split_indices"
DEVICE = "id_computation_device"
STANDARD_COLLATOR = "id_conv_mnist_standard_collator"

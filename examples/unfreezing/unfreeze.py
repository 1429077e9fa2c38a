import mlgym


@mlgym.register("callback", "unfreeze")
class Unfreeze:
    """Keeps each of these submodules frozen until its epoch."""

    def __init__(self, epochs: dict[str, int]):
        self.epochs = epochs

    def on_epoch_start(self, job):
        for name, first in self.epochs.items():
            job.model.get_submodule(name).requires_grad_(job.epoch >= first)

import numpy as np

from mlgym.data.new_rows import NewRows


def read_inputs(source, data, build=None, fills_gaps=False):
    """All samples that a model trained on `data` would be given."""
    return np.concatenate([chunk.samples for chunk in NewRows(data, build, fills_gaps).chunks(source)])

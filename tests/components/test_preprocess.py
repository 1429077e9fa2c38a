import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from mlgym.components.augment import Flip, Noise, Shift
from mlgym.components.preprocess import Impute, MinMax, OneHot, Standardize
from mlgym.core.data_spec import Column, DataSpec

FLAT = DataSpec((4,))
IMAGES = DataSpec((3, 5, 6))
MIXED = DataSpec(
    (3,), columns=(Column("colour", ("a", "b", "c", "d")), Column("size", None, True), Column("side", ("l", "r")))
)
REFERENCES = [
    (lambda: Standardize(FLAT), StandardScaler),
    (lambda: MinMax(FLAT), MinMaxScaler),
    (lambda: MinMax(FLAT, low=-1, high=3), lambda: MinMaxScaler((-1, 3))),
    (lambda: Impute(FLAT), SimpleImputer),
    (lambda: Impute(FLAT, "median"), lambda: SimpleImputer(strategy="median")),
    (lambda: Impute(FLAT, "zero"), lambda: SimpleImputer(strategy="constant", fill_value=0)),
]


def fitted(step, x, chunk=7):
    x = torch.as_tensor(x)
    step = step.double() if x.dtype == torch.float64 else step
    before = x.clone()
    step.fit(x.split(chunk))
    step(x)
    torch.testing.assert_close(x, before, equal_nan=True)
    return step


def with_gaps(seed, rows):
    rng = np.random.default_rng(seed)
    x = rng.normal([0, 1e4, -3, 0.1], [1, 0.1, 50, 0], (rows, 4))
    x[:-1][rng.random((rows - 1, 4)) < 0.3] = np.nan
    return x


def mixed(seed, rows, colours):
    rng = np.random.default_rng(seed)
    return np.stack([rng.choice(colours, rows), rng.normal(5, 2, rows), rng.choice([0, 1], rows)], axis=1)


@pytest.mark.parametrize(("step", "reference"), REFERENCES)
@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), rows=st.integers(1, 40), chunk=st.integers(1, 50))
def test_equals_scikit_learn_on_new_rows_however_it_is_chunked(step, reference, seed, rows, chunk):
    train, new = with_gaps(seed, rows), with_gaps(seed + 1, 9) + 1
    result = fitted(step(), train, chunk)(torch.from_numpy(new))
    np.testing.assert_allclose(result, reference().fit(train).transform(new), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("step", [Standardize, MinMax])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_constant_column_gives_exact_zeros(step, dtype):
    x = torch.tensor([0.1, 1e9 / 3, 0, -7.3], dtype=dtype).repeat(100, 1)
    assert not fitted(step(FLAT), x)(x).any()


@pytest.mark.parametrize("step", ["mean", "median", "zero"])
def test_a_column_without_any_training_value_has_no_effect(step):
    train = torch.tensor([[1.0, torch.nan, 0, 0], [3, torch.nan, 0, 0]])
    impute = fitted(Impute(FLAT, step), train)
    assert impute(torch.tensor([[1.0, 50_000, 3, 4], [1, torch.nan, 3, 4]])).tolist() == [[1, 0, 3, 4]] * 2


@pytest.mark.parametrize("step", [Standardize, MinMax])
def test_a_column_without_any_training_value_leaves_new_values_alone(step):
    new = torch.tensor([[1.0, 2, 3, 4]])
    assert torch.equal(fitted(step(FLAT), torch.full((5, 4), torch.nan))(new), new)


@pytest.mark.parametrize(
    ("per", "axes"), [(None, (0, 2, 3)), ("all", (0, 1, 2, 3)), ("feature", (0,)), ("last_axis", (0, 1, 2))]
)
def test_standardize_pools_the_axes_of_integer_images(per, axes):
    x = np.random.default_rng(0).integers(0, 80, (30, 3, 5, 6), dtype=np.uint8) * np.uint8([1, 2, 3])[:, None, None]
    result = fitted(Standardize(IMAGES, per), x)(torch.from_numpy(x))
    assert result.dtype == torch.float32
    np.testing.assert_allclose(result, (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True), atol=1e-5)


def test_one_hot_has_columns_for_the_training_categories_only():
    train, new = mixed(0, 30, [0, 3, np.nan]), mixed(1, 30, [0, 1, 2, 3, np.nan])
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(train[~np.isnan(train[:, 0])][:, [0, 2]])
    expected = np.insert(encoder.transform(new[:, [0, 2]]), 2, new[:, 1], axis=1)
    np.testing.assert_array_equal(fitted(OneHot(MIXED), train)(torch.from_numpy(new)), expected)


@pytest.mark.parametrize("step", [Standardize, MinMax, Impute])
def test_categories_pass_through_the_steps_for_numbers(step):
    x = mixed(0, 30, [1, 3, np.nan])
    np.testing.assert_array_equal(fitted(step(MIXED), x)(torch.from_numpy(x))[:, [0, 2]], x[:, [0, 2]])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("step", [Standardize, MinMax, Impute, OneHot])
def test_each_fold_keeps_its_own_fit_under_vmap(step):
    steps = [fitted(step(MIXED), mixed(seed, 30, colours)) for seed, colours in enumerate([[0, 1], [1, 3], [2, 3]])]
    x = torch.from_numpy(np.stack([mixed(seed, 8, [0, 1, 2, 3]) for seed in (5, 6, 7)]))
    x[:, 0, 1] = torch.nan
    _, buffers = torch.func.stack_module_state(steps)
    stacked = torch.vmap(lambda state, rows: torch.func.functional_call(steps[0], state, rows))(buffers, x)
    torch.testing.assert_close(
        stacked, torch.stack([s(rows) for s, rows in zip(steps, x, strict=True)]), equal_nan=True
    )


@pytest.mark.parametrize("step", [Noise, Flip, Shift])
def test_augmentation_acts_in_training_only_and_runs_under_vmap(step):
    x, module = torch.rand(2, 20, 3, 5, 6), step(IMAGES)
    stacked = torch.vmap(module, randomness="same")
    torch.manual_seed(0)
    result = stacked(x)
    torch.manual_seed(0)
    torch.testing.assert_close(result[1], module(x[1]))
    assert not torch.equal(result, x)
    assert torch.equal(module.eval()(x[0]), x[0])


def test_noise_and_flips_have_the_stated_size():
    torch.manual_seed(0)
    x = torch.rand(2000, 3, 5, 6)
    assert (Noise(IMAGES, 0.3)(x) - x).std() == pytest.approx(0.3, abs=0.01)
    result = Flip(IMAGES, "vertical", p=0.2)(x)
    flipped = (result == x.flip(2)).flatten(1).all(1)
    assert flipped.float().mean() == pytest.approx(0.2, abs=0.03)
    assert torch.equal(result[~flipped], x[~flipped])


def test_shift_gives_every_crop_of_the_padded_image():
    torch.manual_seed(0)
    image = torch.rand(3, 5, 6)
    padded = np.pad(image, [(0, 0), (1, 1), (1, 1)], mode="edge")
    crops = {padded[:, top : top + 5, left : left + 6].tobytes() for top in range(3) for left in range(3)}
    assert {row.numpy().tobytes() for row in Shift(IMAGES, 1)(image.expand(200, 3, 5, 6))} == crops


@pytest.mark.parametrize(
    "build", [lambda: Flip(FLAT), lambda: Shift(IMAGES, 5), lambda: Noise(MIXED), lambda: Standardize(MIXED, "all")]
)
def test_a_step_refuses_inputs_that_it_would_garble(build):
    with pytest.raises(ValueError):
        build()

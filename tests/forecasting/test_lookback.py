import warnings

import numpy as np
import pandas as pd
import pytest

from edge_agent.forecasting.lookback import filled, latest, quantiles, take


@pytest.mark.parametrize("shape", [(1,), (9,), (3, 1), (4, 2, 7)])
@pytest.mark.parametrize("missing_share", [0, 0.5, 1])
def test_statistics_that_skip_gaps_agree_with_numpy_and_pandas(shape, missing_share):
    chance = np.random.default_rng(0)
    values = np.where(chance.random(shape) < missing_share, np.nan, chance.normal(size=shape))
    values = np.asfortranarray(values)  # as a transposed array is laid out
    held = pd.DataFrame(values.reshape(-1, shape[-1])).ffill(axis=1).bfill(axis=1).to_numpy().reshape(shape)
    np.testing.assert_array_equal(filled(values), held)
    np.testing.assert_array_equal(latest(values), held[..., -1])
    with warnings.catch_warnings(action="ignore"):  # of rows with no value
        wanted = np.moveaxis(np.nanquantile(values, (0.5, 0.05, 1), axis=-1), 0, -1)
    np.testing.assert_allclose(quantiles(values, (0.5, 0.05, 1)), wanted)


def test_only_steps_that_were_seen_and_are_in_reach_are_taken():
    taken = take([np.arange(10.0)], np.array([2, 9]), np.array([-5, -3, -1, 0]), reach=4)
    np.testing.assert_array_equal(taken, [[[np.nan, np.nan, 1, np.nan], [np.nan, 6, 8, np.nan]]])
    assert np.isnan(take([np.empty(0)], np.array([0]), np.array([-1]), reach=4)).all()

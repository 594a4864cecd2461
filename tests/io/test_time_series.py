"""Tables of features in time follow the same rules for columns as other feature tables."""

import numpy as np
import pandas as pd
import pytest

from nipype_rsa import InputError
from nipype_rsa.io.sources import InMemory
from nipype_rsa.io.stimuli.time_series import ONLY_FILM, film_column, left_out_columns, read_samples

SAMPLES = pd.DataFrame({"time": [0, 2, 4, 6], "pitch": [0.5, 1.5, -1, 3], "speech": [1, 0, 0, 1]})
TWO_FILMS = pd.concat([SAMPLES.assign(film="a", pitch=9), SAMPLES.assign(film="b")])


@pytest.fixture(params=["csv", "parquet", "frame"])
def saved(request, tmp_path):
    def save(table):
        if request.param == "frame":
            return InMemory("features", table)
        getattr(table, f"to_{request.param}")(path := tmp_path / f"f.{request.param}", index=False)
        return path

    return save


def check(source, film=ONLY_FILM, duration=2):
    starts, stops, values = read_samples(source, [film])[film]
    np.testing.assert_array_equal(np.column_stack([starts, values]), SAMPLES)
    np.testing.assert_array_equal(stops, starts + duration)
    return film_column(source), left_out_columns(source)


@pytest.mark.parametrize("name", ["Unnamed: 0", "index"])
@pytest.mark.parametrize("place", [0, 1, 3])
def test_row_numbers_are_left_out(saved, name, place):
    table = SAMPLES.copy()
    table.insert(place, name, range(4))
    assert check(saved(table)) == (None, [f"{name} (row numbers)"])


def test_text_durations_and_truth_words_may_be_anywhere(saved):
    table = SAMPLES.assign(word=["so", "no", "1984", "so"], duration=0.5, speech=["yes", "no", "no", "yes"])
    assert check(saved(table), duration=0.5) == (None, ["word (text)"])


def test_the_index_that_pandas_writes(tmp_path):
    SAMPLES.to_csv(tmp_path / "one.csv")
    assert check(tmp_path / "one.csv") == (None, ["column 1 (row numbers)"])
    TWO_FILMS[["film", *SAMPLES]].to_csv(tmp_path / "two.csv")
    assert check(tmp_path / "two.csv", "b") == ("film", ["column 1 (row numbers)"])
    TWO_FILMS[list(SAMPLES)].set_axis([1] * 4 + [2] * 4).to_csv(tmp_path / "numbered.csv")
    assert check(tmp_path / "numbered.csv", "2") == ("stimulus", [])


def test_named_index_levels_are_columns():
    assert check(InMemory("features", TWO_FILMS.set_index(["film", "time"])), "b") == ("film", [])
    assert check(InMemory("features", SAMPLES.rename_axis("index"))) == (None, ["index (row numbers)"])


def test_films_named_after_time_are_never_merged(saved):
    assert check(saved(TWO_FILMS.rename(columns={"film": "stim_file"})), "b") == ("stim_file", [])
    for table in (TWO_FILMS, TWO_FILMS[list(SAMPLES)].assign(run=[1] * 4 + [2] * 4)):
        with pytest.raises(InputError, match=f"starts again with each {table.columns[-1]}"):
            check(saved(table.assign(duration=2)))

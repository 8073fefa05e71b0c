import hashlib
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GroupKFold, PredefinedSplit, StratifiedKFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB

import tercet
from tercet.io import model_container as container
from tercet.io.model_file import ModelFileError, load, load_with_about, save
from tercet.io.model_state import Decoder, Encoder
from tests.io import model_tampering as tampering

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > 0).astype(int)


@pytest.fixture
def path(tmp_path):
    members = [("tree", tercet.ID3Classifier()), ("other", tercet.ID3Classifier())]
    save(tercet.VotingClassifier(members).fit(X, Y), tmp_path / "m.tercet", {"target": "größe"})
    return tmp_path / "m.tercet"


def through_the_format(value):
    encoder = Encoder()
    encoded = encoder.encode(value, "value")
    return Decoder(encoder.arrays.finish(), encoder.schemas).decode(encoded)


def test_a_model_comes_back_with_its_notes_and_one_schema(path):
    model, about = load_with_about(path)
    assert about == {"target": "größe"}
    assert (model.predict(X) == Y).all()
    assert all(member.schema_ is model.schema_ for member in model.estimators_)


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    model, about = load_with_about(path)
    save(model, tmp_path / "again", about)
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


@pytest.mark.parametrize(
    "value",
    [
        [np.inf, -np.inf, np.nan, 2**70, 0.1, "\ud800é", None, True],
        (np.float32(0.1), np.int8(3), np.bool_(True), np.str_("a"), np.float64("inf")),
        {1: 2.0, "1": 3, False: (1, [2]), np.int64(7): {"object": 1}},
        [{0, 1}, frozenset([2])],
        np.array(["a", 1, None], object),
        np.array(["2024-01-05"], "datetime64[D]"),
        np.array([["ab", "c"]]),
        np.zeros((0, 3), np.float32),
        np.arange(6.0).reshape(2, 3).T,
        StratifiedKFold(3, shuffle=True, random_state=1),
        GroupKFold(4),
        TimeSeriesSplit(3, gap=2),
        PredefinedSplit([0, 1, -1]),
        tercet.VotingClassifier([("a", tercet.ID3Classifier(leaf_penalty=2)), ("b", "drop")]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_parameters_keep_their_values_and_types(value):
    assert repr(through_the_format(value)) == repr(value)


def test_arrays_of_many_blocks_survive_however_well_they_compress(tmp_path):
    arrays = [np.zeros(300_000), np.random.default_rng(0).normal(size=100_000), np.arange(99_999)]
    arrays += [np.tile([[0.0, -0.0, np.nan, 0.1]], (999, 1)).astype(kind).T for kind in "fd"]
    tampering.write([{"array": array} for array in arrays], tmp_path / "m")
    for array, found in zip(arrays, tampering.read(tmp_path / "m"), strict=True):
        assert (found["array"].shape, found["array"].tobytes()) == (array.shape, array.tobytes())
    assert (tmp_path / "m").stat().st_size < 900_000


def test_sparse_arrays_survive_and_their_indices_are_checked():
    matrix = sparse.csr_array(np.triu(X))
    assert (through_the_format(matrix).toarray() == np.triu(X)).all()
    empty = sparse.csr_array((2, 2))
    empty.indptr[1] = 5
    matrix.indices[0] = 3
    for broken in empty, matrix:
        with pytest.raises(ValueError, match="sparse array"):
            through_the_format(broken)


def test_other_containers_become_plain_ones():
    assert through_the_format(pd.Index(["a", "b"])).tolist() == ["a", "b"]
    assert through_the_format(range(2)) == [0, 1]
    assert through_the_format(np.random.RandomState(0)) == np.random.RandomState(0).randint(
        2**31 - 1
    )


def test_a_parameter_that_a_file_lacks_takes_its_default(path):
    content = tampering.read(path)
    del content["model"]["object"]["parameters"]["voting"]
    tampering.write(content, path)
    assert load(path).voting == "hard"


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(path):
    before = path.read_bytes()
    foreign = tercet.VotingClassifier([("bayes", GaussianNB())]).fit(X, Y)
    with pytest.raises(ModelFileError, match=r"estimators\[0\]\[1\] is sklearn.*GaussianNB"):
        save(foreign, path)
    with pytest.raises(ModelFileError, match="weights is the function len"):
        save(load(path).set_params(weights=len), path)
    with pytest.raises(ModelFileError, match="voting must be"):
        save(load(path).set_params(voting="loud"), path)
    with pytest.raises(NotFittedError):
        save(tercet.ID3Classifier(), path)
    with pytest.raises(TypeError, match="model and then a path"):
        save(path, foreign)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_every_truncation_and_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for at in range(len(whole)):
        for broken in whole[:at], whole[:at] + bytes([whole[at] ^ 0x10]) + whole[at + 1 :]:
            path.write_bytes(broken)
            with pytest.raises(ModelFileError):
                load(path)


def test_refusals_say_why(path):
    whole = path.read_bytes()
    for content, reason in [
        (b"", "empty"),
        (pickle.dumps([1] * 99), "not a Tercet model"),
        (whole[:-1], "truncated"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
        (whole[:8] + b"\2" + whole[9:], "version 2.*upgrade"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match=reason):
            load(path)


@pytest.mark.parametrize(
    "name", ["predict", "check_state", "_rules", "__class__", "n_features_in_", "predict_proba"]
)
def test_state_cannot_hide_what_the_class_defines(path, name):
    content = tampering.read(path)
    content["model"]["object"]["state"][name] = 1
    tampering.write(content, path)
    with pytest.raises(ModelFileError, match="cannot have the attribute"):
        load(path)


@pytest.mark.parametrize(
    "model, reason",
    [
        ({"object": {"class": "os.system", "state": {}}}, "unknown to this release"),
        ({"object": {"class": "ID3Classifier", "parameters": {"new": 1}, "state": {}}}, "upgrade"),
        ({"object": {"class": "ID3Classifier", "state": {}}}, "no fitted model"),
        ({"splitter": {"class": "GridSearchCV"}}, "splitter is unknown"),
        ({"array": {"dtype": "|O", "shape": [0], "offset": 0}}, "not supported"),
        ({"array": {"dtype": "<f8", "shape": [10**9], "offset": 0}}, "outside the file"),
    ],
)
def test_only_known_classes_and_plain_arrays_are_built(path, model, reason):
    tampering.write({"about": {}, "schemas": [], "model": model}, path)
    with pytest.raises(ModelFileError, match=reason):
        load(path)


CAPPED_LOADER = """
import resource, sys
from tercet.io.model_file import ModelFileError, load
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
spent = int(sum(resource.getrusage(resource.RUSAGE_SELF)[:2]))
resource.setrlimit(resource.RLIMIT_AS, (in_use + (300 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (spent + 4,) * 2)
for path in sys.argv[1:]:
    try:
        load(path)
    except ModelFileError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_files_past_the_limits_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    def claiming(description, arrays):
        header = container.HEADER.pack(container.MAGIC, 1, 68, description, arrays)
        return header + hashlib.sha256(header).digest()

    def holding(model, schemas=""):
        text = f'{{"about":{{}},"schemas":[{schemas}],"model":{model}}}'
        return b"".join(container.pack(text.encode(), np.empty(0, np.uint8)))

    wide = '{"object":{"class":"Schema","state":{"n_columns":100000000}}}'
    files = [
        (claiming(10, 1 << 40), "64 GiB"),
        (claiming(1 << 30, 0), "description"),
        (claiming(10, 1 << 30), "64 times its size"),
        (holding("[" * 150 + "]" * 150), "nesting"),
        (holding("[" * 10**5 + "]" * 10**5), "nesting"),
        (holding("[" + "[]," * 5_000_000 + "0]"), "values"),
        (holding("0", wide), "columns"),
    ]
    paths = [tmp_path / str(k) for k in range(len(files))]
    for path, (content, _) in zip(paths, files, strict=True):
        path.write_bytes(content)
    command = [sys.executable, "-c", CAPPED_LOADER, *paths]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    for line, (_, reason) in zip(run.stdout.splitlines(), files, strict=True):
        assert "past the limit" in line and reason in line

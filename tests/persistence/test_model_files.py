import io
import json
import pickle
import pickletools
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import widemargin
from widemargin import SVC, LinearSVC, load, save
from widemargin.persistence.model_files import ESTIMATORS, SCALERS

VERSION_1 = Path(__file__).parent / "version_1"
X = np.random.default_rng(0).random((60, 4))
Y = (3 * X[:, 0]).astype(int)


def saved(model):
    save(model, file := io.BytesIO())
    return file.getvalue()


def reloaded(model):
    return load(io.BytesIO(saved(model)))


def unpickled(model):
    return pickle.loads(pickle.dumps(model))


def answers(model, rows):
    return getattr(model, "decision_function", model.predict)(rows)


def edited(content, change):
    """A sound zip file, with its manifest changed and its seal out of the way."""
    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for name in old.namelist():
            member = old.read(name)
            new.writestr(
                name, change(member.decode().replace('"seal"', '"unused"')) if name == "model.json" else member
            )
    return io.BytesIO(file.getvalue())


def assert_same_attributes(copy, model):
    assert type(copy) is type(model)
    assert vars(copy).keys() == vars(model).keys()
    for name in vars(model).keys() - {"_model"}:
        ours, theirs = getattr(copy, name), getattr(model, name)
        assert type(ours) is type(theirs) or np.isscalar(ours), name
        assert getattr(ours, "dtype", None) == getattr(theirs, "dtype", None) or np.isscalar(ours), name
        np.testing.assert_equal(*(each.toarray() if sp.issparse(each) else each for each in (ours, theirs)))


@pytest.mark.parametrize("copied", [reloaded, unpickled])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, lambda X: pd.DataFrame(X, columns=list("abcd"))])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_every_estimator_is_restored_exactly(name, container, copied):
    model = ESTIMATORS[name]().fit(rows := container(X), Y)
    assert_same_attributes(copy := copied(model), model)
    assert np.array_equal(answers(copy, rows), answers(model, rows))


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "é", "=c"],
        np.array(["a", "b", "c"], object),
        np.array([3, 1, 2], np.uint8),
        [1.0, 2.0, -1.0],
        [True, False, True],
    ],
)
def test_labels_keep_their_type(labels):
    y = np.asarray(labels)[Y]
    model = SVC(class_weight={y[0]: 2.0}).fit(X, y)
    assert_same_attributes(reloaded(model), model)


def test_unusual_parameters_and_models_are_restored():
    model = SVC(C=np.inf, gamma=np.float32(30), probability=True, random_state=np.random.RandomState(1)).fit(X, Y)
    copy = reloaded(model)
    assert np.array_equal(copy.predict_proba(X), model.predict_proba(X))
    assert (copy.C, copy.random_state.rand()) == (np.inf, model.random_state.rand())
    for model, rows in [(SVC(kernel="precomputed").fit(X @ X.T, Y), X @ X.T), (LinearSVC().fit(X, Y).sparsify(), X)]:
        assert np.array_equal(reloaded(model).decision_function(rows), model.decision_function(rows))


@pytest.mark.parametrize("scaler", SCALERS)
def test_a_scaler_travels_with_its_estimator(scaler, tmp_path):
    frame = pd.DataFrame(X, columns=list("abcd"))
    save(model := make_pipeline(SCALERS[scaler](), SVC()).fit(frame, Y), tmp_path / "model.wm")
    copy = load(tmp_path / "model.wm")
    assert_same_attributes(copy[0], model[0])
    assert np.array_equal(copy.decision_function(frame), model.decision_function(frame))


def dot(A, B):
    return A @ B.T


class Custom(SVC):
    pass


@pytest.mark.parametrize(
    ("model", "name"),
    [
        (SVC(kernel=dot), "kernel, which is the callable dot"),
        (make_pipeline(PCA(), SVC()), "PCA"),
        (make_pipeline(StandardScaler(), PCA()), "PCA"),
        (Custom(), "Custom"),
        (widemargin.GridSearchCV(SVC(), {"C": [1]}), "best_estimator_"),
    ],
)
def test_what_would_need_code_is_refused_by_name_and_the_earlier_file_stays(model, name, tmp_path):
    (path := tmp_path / "model.wm").write_text("earlier")
    with pytest.raises(ValueError, match=name):
        save(model.fit(X, Y), path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_an_unfitted_model_is_refused():
    with pytest.raises(NotFittedError):
        saved(SVC())


def test_a_pickle_carries_callables_and_other_attributes_but_names_no_internal_class():
    model = SVC(kernel=np.inner).fit(X, Y)
    model.note = "mine"
    assert unpickled(model).note == "mine"
    assert np.array_equal(unpickled(model).decision_function(X), model.decision_function(X))
    texts = {text for _, text, _ in pickletools.genops(pickle.dumps(SVC().fit(X, Y))) if isinstance(text, str)}
    assert {text for text in texts if "widemargin" in text} == {SVC.__module__}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer widemargin, in format version 2"),
        ('"SVC"', '"Unknown"', "damaged"),
        ('"n_features_in_": 4', '"n_features_in_": 9', "do not fit together"),
    ],
)
def test_a_newer_or_inconsistent_file_is_refused(old, new, message):
    with pytest.raises(ValueError, match=message):
        load(edited(saved(SVC().fit(X, Y)), lambda text: text.replace(old, new)))


def test_a_parameter_that_a_file_lacks_takes_its_default():
    older = edited(saved(SVC(C=3, shrinking=False).fit(X, Y)), lambda text: text.replace('"shrinking"', '"retired"'))
    assert load(older).get_params() == SVC(C=3).get_params()


EXPECTED = json.loads((VERSION_1 / "expected.json").read_text(encoding="utf-8"))


@pytest.mark.parametrize("name", EXPECTED)
def test_version_1_still_opens(name):
    path, rows = VERSION_1 / name, EXPECTED[name]["rows"]
    model = pickle.loads(path.read_bytes()) if path.suffix == ".pickle" else load(path)
    for copy in (model, reloaded(model), unpickled(model)):
        assert copy.predict(rows).tolist() == pytest.approx(EXPECTED[name]["predictions"])
        if "decisions" in EXPECTED[name]:
            assert copy.decision_function(rows) == pytest.approx(np.array(EXPECTED[name]["decisions"]))

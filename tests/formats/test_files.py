import gzip
import os
import stat

import pytest

from widemargin.formats.files import atomic_write, open_input, refuse_overwrite


@pytest.fixture
def model(tmp_path):
    (path := tmp_path / "model").write_text("earlier")
    return path


def test_an_interrupted_write_leaves_the_earlier_file_alone(model):
    with pytest.raises(KeyboardInterrupt), atomic_write(model) as file:
        file.write(b"half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in model.parent.iterdir()] == ["earlier"]


def test_links_and_permissions_survive(model):
    model.chmod(0o600)
    (link := model.with_name("link")).symlink_to(model)
    with atomic_write(link) as file:
        file.write(b"new")
    assert (link.is_symlink(), model.read_text(), stat.S_IMODE(model.stat().st_mode)) == (True, "new", 0o600)


def test_a_pipe_is_written_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic_write(pipe) as file:
        file.write(b"through")
    assert (os.read(reader, 99), pipe.is_fifo()) == (b"through", True)
    os.close(reader)


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError) as error, atomic_write(path := tmp_path / "nowhere" / "model"):
        pass
    assert error.value.filename == str(path)


def test_an_input_is_known_under_any_name(model, monkeypatch):
    (twin := model.with_name("twin")).hardlink_to(model)
    refuse_overwrite(model.with_name("new"), model)
    with model.open() as redirected:
        monkeypatch.setattr("sys.stdin", redirected)
        for source in (twin, "-"):
            with pytest.raises(ValueError, match="also an input"):
                refuse_overwrite(model, source)


def test_output_that_is_appended_to_the_input_is_refused(model, monkeypatch):
    with model.open("a") as redirected:
        monkeypatch.setattr("sys.stdout", redirected)
        with pytest.raises(ValueError, match="model is also an input"), atomic_write("-", model):
            pass


def test_a_cut_gzip_file_is_named(model):
    model.write_bytes(gzip.compress(b"1 1:1\n" * 100)[:-5])
    with pytest.raises(ValueError, match="model: the gzip file is damaged"), open_input(model) as file:
        file.read()

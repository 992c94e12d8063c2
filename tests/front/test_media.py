import io

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from scipy.io import wavfile

from nextbest import InvalidInput
from nextbest.front.media import MAX_MEDIA_BYTES, Media, presentable


def pixels(rendered):
    return np.asarray(Image.open(io.BytesIO(presentable(rendered).data)).convert("RGB"))


def test_pixels_keep_their_brightness():
    assert pixels(np.full((2, 3), 0.2)) == pytest.approx(np.full((2, 3, 3), 51), abs=1)
    colours = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    assert pixels(colours) == pytest.approx(colours, abs=1)
    assert (pixels(Image.fromarray(colours)) == colours).all()


def test_a_figure_is_drawn():
    assert (pixels(Figure((1, 1), facecolor="red")) == [255, 0, 0]).all()


@pytest.mark.parametrize("given", [8000, 8000.0, np.int64(8000)])
def test_a_sound_keeps_its_loudness_and_channels(given):
    samples = np.array([[0, 0.25], [-0.5, 3.0], [0.1, 0]])
    rate, read = wavfile.read(io.BytesIO(presentable((given, samples)).data))
    assert rate == 8000
    assert read / 32767 == pytest.approx(np.minimum(samples, 1), abs=1e-4)


def test_a_file_is_known_by_its_suffix_and_text_is_never_a_path(tmp_path):
    (path := tmp_path / "a.svg").write_bytes(b"<svg/>")
    assert presentable(path) == Media(b"<svg/>", "image/svg+xml")
    assert presentable(str(path)) == str(path)


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: b"bytes", "Media"),
        (lambda: None, "NoneType"),
        (lambda: np.zeros(9), "rate, samples"),
        (lambda: (8000, np.zeros(9, dtype=np.int64)), "int16"),
        (lambda: Media(b"<p>", "text/html"), "text/html"),
        (lambda: Media(bytes(MAX_MEDIA_BYTES + 1), "image/png"), "limit"),
    ],
)
def test_anything_else_is_explained(make, words):
    with pytest.raises(InvalidInput, match=words):
        presentable(make())

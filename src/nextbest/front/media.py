"""Pictures and sounds for pages: what a user's `render` returns, and drawings of molecules."""

import base64
import io
import mimetypes
import wave
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from matplotlib.figure import Figure
from matplotlib.image import imsave

from nextbest import Space
from nextbest.space.molecules import drawing
from nextbest.support.errors import InvalidInput

Render: TypeAlias = Callable[[Mapping[str, Any]], Any]

# Media travel inside the page. This is three minutes of uncompressed stereo.
MAX_MEDIA_BYTES = 32 * 2**20
# Sharp on screens with two pixels to the point.
DOTS_PER_INCH = 160


@dataclass(frozen=True)
class Media:
    """The bytes of an image, a sound or a video, and their `type`, such as "image/svg+xml"."""

    data: bytes
    type: str

    def __post_init__(self) -> None:
        if not isinstance(self.data, bytes) or self.kind not in ("image", "audio", "video"):
            raise InvalidInput(
                "Media needs bytes, and a type that begins with image/, audio/ or video/; "
                f"not {type(self.data).__name__} and {self.type!r}."
            )
        if len(self.data) > MAX_MEDIA_BYTES:
            raise InvalidInput(
                f"The {self.kind} has {len(self.data):,} bytes; the limit is {MAX_MEDIA_BYTES:,}. Shrink it."
            )

    @property
    def kind(self) -> str:
        return self.type.partition("/")[0]

    @property
    def address(self) -> str:
        return f"data:{self.type};base64,{base64.b64encode(self.data).decode()}"


def presentable(rendered: object) -> str | Media:
    """Text as it is, and anything else as Media."""
    match rendered:
        case str() | Media():
            return rendered
        case Path():
            return Media(rendered.read_bytes(), mimetypes.guess_type(rendered)[0] or rendered.suffix)
        case Figure():
            return _picture(rendered)
        case np.ndarray() if rendered.ndim in (2, 3):
            return _pixels(rendered)
        case (Real() as rate, np.ndarray() as samples) if samples.ndim in (1, 2):
            return _sound(round(float(rate)), samples)
        case _ if hasattr(rendered, "_repr_png_"):
            return Media(rendered._repr_png_(), "image/png")
    raise InvalidInput(
        f"render returned {type(rendered).__name__}. Return text, a Path, a matplotlib figure, a Pillow "
        "image, an array of pixels, (rate, samples), or nextbest.web.Media(data, 'image/png')."
    )


def _picture(figure: Figure) -> Media:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=DOTS_PER_INCH)
    if figure.canvas.manager:  # pyplot keeps the figures that it made until they are closed
        from matplotlib import pyplot

        pyplot.close(figure)
    return Media(buffer.getvalue(), "image/png")


def _pixels(pixels: np.ndarray) -> Media:
    """(height, width) or (height, width, 3 or 4), never rescaled: brightness may be what is compared."""
    buffer = io.BytesIO()
    white = 255 if np.issubdtype(pixels.dtype, np.integer) else 1
    imsave(buffer, np.clip(pixels / white, 0, 1), format="png", cmap="gray", vmin=0, vmax=1)
    return Media(buffer.getvalue(), "image/png")


def _sound(rate: int, samples: np.ndarray) -> Media:
    """(frames,) or (frames, channels), never rescaled: loudness may be what is compared."""
    if samples.dtype.kind == "f":
        samples = np.rint(np.clip(samples, -1, 1) * np.iinfo(np.int16).max).astype(np.int16)
    if samples.dtype != np.int16:
        raise InvalidInput(f"Samples must be floats from -1 to 1, or int16; not {samples.dtype}.")
    buffer = io.BytesIO()
    with wave.open(buffer, "wb") as file:
        file.setparams((samples[0].size, samples.itemsize, rate, len(samples), "NONE", ""))
        file.writeframes(samples.tobytes())
    return Media(buffer.getvalue(), "audio/wav")


def structure(space: Space, name: str, value: Any) -> str:
    """The data address of a picture of a parameter's `value`; empty unless that is a molecule."""
    parameter = space.parameters.get(name)
    smiles = parameter.smiles_of(value) if parameter else None
    return _address(smiles) if smiles else ""


@lru_cache(maxsize=1024)
def _address(smiles: str) -> str:
    return Media(drawing(smiles).encode(), "image/svg+xml").address

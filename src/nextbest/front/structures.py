"""Drawings of the molecules in a setting, for pages."""

from base64 import b64encode
from functools import lru_cache
from typing import Any

from nextbest import Molecule, Space
from nextbest.space.molecules import drawing


def structure(space: Space, name: str, value: Any) -> str:
    """The data address of a picture of a parameter's `value`; empty unless that is a molecule."""
    parameter = space.parameters.get(name)
    smiles = parameter.smiles_of(value) if isinstance(parameter, Molecule) else None
    return _address(smiles) if smiles else ""


@lru_cache(maxsize=1024)
def _address(smiles: str) -> str:
    return f"data:image/svg+xml;base64,{b64encode(drawing(smiles).encode()).decode()}"

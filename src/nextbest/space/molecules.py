"""Molecules as numbers, and as drawings. Needs RDKit."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from nextbest.numerics.arrays import Array, in_chunks
from nextbest.support.errors import InvalidInput, needs_extra
from nextbest.support.scalars import shown

# Morgan fingerprints count the neighbourhoods of each atom out to this many bonds.
RADIUS = 2
# The counts are hashed into this many bins.
BINS = 1024
# Similarity is measured to at most this many of the molecules.
LANDMARKS = 400
# This many principal components of the similarities are kept.
COMPONENTS = 24
# Size, polarity, hydrogen bonds, flexibility and flatness, by RDKit's names. Crippen's logP joins them.
PHYSICAL = ("ExactMolWt", "TPSA", "NumHBD", "NumHBA", "NumRotatableBonds", "NumAromaticRings", "FractionCSP3")
# An odd molecule, such as a salt or a polymer, counts as at most this many standard deviations out.
FARTHEST = 4.0


@dataclass(frozen=True, eq=False)
class Structures:
    """The count `fingerprints` (n, BINS) and the `physical` descriptors (n, 8) of n molecules."""

    fingerprints: Array
    physical: Array

    @cached_property
    def coordinates(self) -> tuple[Array, Array]:
        """Principal components of Tanimoto similarity (Nyström's), and the standardised descriptors."""
        counts, rng = self.fingerprints, np.random.default_rng(0)
        landmarks = counts[rng.permutation(len(counts))[:LANDMARKS]].astype(np.float32)
        among = _tanimoto(landmarks, landmarks).astype(float)
        typical = among.mean(axis=0)
        sizes, directions = np.linalg.eigh(among - typical - typical[:, None] + typical.mean())
        kept = np.flatnonzero(sizes > 1e-4)[::-1][:COMPONENTS]
        axes = directions[:, kept] / np.sqrt(sizes[kept])
        similarity = in_chunks(
            lambda some: (_tanimoto(some.astype(np.float32), landmarks) - typical) @ axes, counts, BINS
        )
        varied = self.physical[:, np.ptp(self.physical, axis=0) > 1e-9]
        return similarity, np.clip((varied - varied.mean(axis=0)) / varied.std(axis=0), -FARTHEST, FARTHEST)


@lru_cache(maxsize=16)
def structures_of(smiles: tuple[str, ...]) -> Structures:
    """They are kept, since a study builds its space again whenever it is opened, copied or changed."""
    with needs_extra("chem"):
        from rdkit.Chem import rdFingerprintGenerator, rdMolDescriptors
    morgan = rdFingerprintGenerator.GetMorganGenerator(radius=RADIUS, fpSize=BINS, includeChirality=True)
    functions = [getattr(rdMolDescriptors, f"Calc{name}") for name in PHYSICAL]
    fingerprints, physical = np.zeros((len(smiles), BINS), np.uint8), []
    for row, text in enumerate(smiles):
        if (molecule := _parsed(text)) is None:
            raise InvalidInput(
                f"{shown(text)} is not a SMILES string that RDKit can read. Check its brackets, rings and "
                'valences. To name molecules, give a dict such as {"ethanol": "CCO"}.'
            )
        fingerprints[row] = np.minimum(morgan.GetCountFingerprintAsNumPy(molecule), 255)
        log_p = rdMolDescriptors.CalcCrippenDescriptors(molecule)[0]
        physical.append([log_p, *(function(molecule) for function in functions)])
    return Structures(fingerprints, np.array(physical))


def drawing(smiles: str, width: int = 160, height: int = 110) -> str:
    """The structure as an SVG picture, on white."""
    with needs_extra("chem"):
        from rdkit.Chem.Draw import rdMolDraw2D
    canvas = rdMolDraw2D.MolDraw2DSVG(width, height)
    options: Any = canvas.drawOptions()
    options.fixedBondLength = 24  # or a solvent would be drawn as large as a ligand
    canvas.DrawMolecule(_parsed(smiles))
    canvas.FinishDrawing()
    return str(canvas.GetDrawingText())


def _parsed(text: object) -> Any:
    """None unless it is all SMILES: RDKit would take whatever follows a space for a name."""
    with needs_extra("chem"):
        from rdkit import Chem, rdBase
    if not (isinstance(text, str) and text.isascii() and len(text.split()) == 1):
        return None
    with rdBase.BlockLogs():
        return Chem.MolFromSmiles(text)


def _tanimoto(a: Array, b: Array) -> Array:
    shared = a @ b.T
    return np.asarray(shared / (np.vecdot(a, a)[:, None] + np.vecdot(b, b) - shared))

"""Transposing, tiling, padding, and moving blocks and diagonals."""

from cases.shapes import MOVED, NOTHING, fixed, ints
from notation import array, boolean, c64, f32, fails, i32, i64, op, values

ALIGNMENTS = ("LEFT_LEFT", "LEFT_RIGHT", "RIGHT_LEFT", "RIGHT_RIGHT")
BANDS = ((0, 0), (1, 1), (-2, -2), (-1, 2), (1, 3), (-2, -1))


def reordering():
    for dtype in MOVED:
        x = values((3, 2, 19), dtype)
        yield op("Transpose", x, [2, 0, 1])
        yield op("Tile", x, [2, 1, 3])
        yield op("ReverseV2", x, [-1, 0])
        yield op("Roll", x, [-1, 25, 1], [0, 2, -1])
    yield op("Transpose", values((0, 3)), array([1, 0], i64))
    yield op("Transpose", values((2, 3)), [-1, 0])
    yield op("Transpose", values(()), NOTHING)
    yield op("ConjugateTranspose", values((2, 3), c64), [1, 0])
    yield op("InvertPermutation", [2, 0, 3, 1])
    yield op("InvertPermutation", array([], i64))
    for dims, multiples in (((1, 3), [4, 1]), ((2, 3), [0, 2]), ((0, 1), [2, 2]), ((), [])):
        yield op("Tile", values(dims), array(multiples, i64))
    yield op("ReverseV2", values((0, 2)), [0, 1])
    yield op("Reverse", values((2, 3)), [False, True])
    yield op("Roll", values((0, 2)), 1, 0)
    yield op("ReverseSequence", values((3, 4, 2)), array([4, 0, 2], i64), seq_dim=1)
    yield op("ReverseSequence", values((4, 2, 3)), [1, 3, 2], seq_dim=0, batch_dim=2)
    for order in ([0, 0], [0], [0, 2]):
        yield fails(op("Transpose", values((2, 3)), order))
    for entries in ([0, 0], [1, 2], [-1, 0]):
        yield fails(op("InvertPermutation", entries))
    for multiples in ([-1, 1], [2]):
        yield fails(op("Tile", values((2, 3)), multiples))
    yield fails(op("ReverseV2", values((2, 3)), [1, -1]))
    yield fails(op("Roll", values(3), [1, 2], [0]))
    for lengths in ([4, 0], [-1, 0], [1]):
        yield fails(op("ReverseSequence", values((2, 3)), lengths, seq_dim=1))


def padding():
    for dtype in MOVED:
        yield op("PadV2", values((2, 19), dtype), [[1, 0], [2, 3]], values((), dtype))
    for dims, paddings in (((2, 3), [[0, 0], [1, 2]]), ((0, 2), [[1, 1], [0, 0]]), ((), NOTHING.reshape(0, 2))):
        yield op("Pad", values(dims), array(paddings, i64))
    for mode, widest in (("REFLECT", 2), ("SYMMETRIC", 3)):
        for paddings in ([[widest, widest], [0, 0]], [[0, 1], [2, 1]]):
            yield op("MirrorPad", values((3, 5)), paddings, mode=mode)
            yield op("MirrorPadGrad", values(ints(paddings).sum(1) + ints([3, 5])), paddings, mode=mode)
        yield fails(op("MirrorPad", values(3), [[0, widest + 1]], mode=mode))
        yield fails(op("MirrorPadGrad", values(4 + widest), [[0, widest + 1]], mode=mode))
    yield fails(op("Pad", values(3), [[-1, 0]]))
    yield fails(op("Pad", values((3, 2)), [[1, 0]]))


def blocks():
    for dtype in (f32, i32):
        yield op("SpaceToBatchND", values((2, 5, 4, 3), dtype), fixed([2, 3]), [[1, 0], [1, 1]])
        yield op("BatchToSpaceND", values((12, 3, 2, 3), dtype), fixed([2, 3]), [[1, 0], [1, 2]])
    yield op("SpaceToBatchND", values((0, 4, 2, 2)), fixed(array([2], i64)), [[0, 0]])
    yield op("BatchToSpaceND", values((4, 3)), fixed([2]), [[3, 3]])
    yield op("SpaceToBatch", values((1, 3, 4, 2)), [[0, 1], [2, 0]], block_size=2)
    yield op("BatchToSpace", values((8, 3, 1, 2)), [[0, 1], [1, 0]], block_size=2)
    for dtype in (f32, i64, boolean):
        yield op("SpaceToDepth", values((2, 4, 6, 3), dtype), block_size=2)
        yield op("DepthToSpace", values((2, 2, 3, 18), dtype), block_size=3)
    yield fails(op("SpaceToBatchND", values((1, 5)), fixed([2]), [[0, 0]]))
    yield fails(op("SpaceToBatchND", values((1, 4)), fixed([0]), [[0, 0]]))
    yield fails(op("BatchToSpaceND", values((3, 2)), fixed([2]), [[0, 0]]))
    yield fails(op("BatchToSpaceND", values((2, 2)), fixed([2]), [[3, 2]]))
    yield fails(op("SpaceToDepth", values((1, 3, 2, 1)), block_size=2))
    yield fails(op("DepthToSpace", values((1, 1, 1, 6)), block_size=2))


def main_diagonals():
    for prefix in ("", "Batch"):
        yield op(f"{prefix}MatrixDiag", values((2, 3)))
        yield op(f"{prefix}MatrixDiagPart", values((2, 3, 3)))
        yield op(f"{prefix}MatrixSetDiag", values((2, 3, 3)), values((2, 3)))
        yield op(f"{prefix}MatrixBandPart", values((2, 3, 5)), array(1, i64), array(-1, i64))
    for dims in ((4, 2), (0, 3), (2, 2, 5)):
        yield op("MatrixDiagPart", values(dims, i32))
    for dims in ((3,), (2, 3), (0,)):
        yield op("Diag", values(dims))
        yield op("DiagPart", values(dims * 2, c64))
    for widths in ((0, 0), (-1, 0), (2, 1), (4, 3)):
        yield op("MatrixBandPart", values((4, 3)), *widths)
    yield fails(op("MatrixBandPart", values((4, 3)), 0, 4))
    yield fails(op("DiagPart", values((2, 3))))
    yield fails(op("MatrixSetDiag", values((3, 4)), values(4)))


def bands():
    for low, high in BANDS:
        stored = (2, *[high - low + 1] * (low < high), min(3 + min(high, 0), 4 - max(low, 0)))
        for version, attrs in (
            ("V2", {}),
            *(("V3", {"align": align}) for align in ALIGNMENTS[1 : 2 + 2 * (low < high)]),
        ):
            yield op(f"MatrixDiagPart{version}", values((2, 3, 4)), [low, high], 9.0, **attrs)
            yield op(f"MatrixSetDiag{version}", values((2, 3, 4)), values(stored), [low, high], **attrs)
            yield op(f"MatrixDiag{version}", values(stored), [low, high], 3, 4, 9.0, **attrs)
        yield op("MatrixDiagV3", values(stored), [low, high], -1, -1, 0.0)
    yield op("MatrixDiagV3", values(2), 1, 5, -1, 0.0)
    yield fails(op("MatrixDiagV3", values(3), 0, 2, 3, 0.0))
    yield fails(op("MatrixDiagV3", values(3), 0, 4, 4, 0.0))
    yield fails(op("MatrixDiagPartV3", values((2, 3)), 3, 0.0))
    yield fails(op("MatrixDiagPartV3", values((2, 3)), [1, 0], 0.0))

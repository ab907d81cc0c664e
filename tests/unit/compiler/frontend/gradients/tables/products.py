import itertools

from differences import complexes, op, values

from tflower.runtime import dtypes

EQUATIONS = {
    "bij,bjk->kbi": ((2, 3, 4), (2, 4, 2)),
    "...ij,...jk->...ik": ((2, 1, 3, 2), (3, 2, 2)),
    "i...j,j->...i": ((2, 3, 4), (4,)),
    "iij,jk->k": ((3, 3, 2), (2, 4)),
    "iji->ij": ((3, 2, 3),),
    "ij->iji": ((2, 3),),
    "...ij->...": ((2, 3, 4),),
}


def _matrices(batch, rows, columns, is_flipped):
    return complexes(*batch, *((columns, rows) if is_flipped else (rows, columns)))


def matrices():
    for left, right in itertools.product((False, True), repeat=2):
        yield op("MatMul", _matrices((), 2, 3, left), _matrices((), 3, 4, right), transpose_a=left, transpose_b=right)
        yield op("BatchMatMulV2", _matrices((2,), 2, 3, left), _matrices((), 3, 4, right), adj_x=left, adj_y=right)
    yield op("BatchMatMul", values(2, 2, 3), values(2, 3, 4))
    yield op("BatchMatMulV3", values(2, 1, 2, 3), values(3, 3, 4), Tout=dtypes.float64)
    yield op("SparseMatMul", values(2, 3, dtype="float32"), values(3, 2, dtype="float32"))
    yield op("Cross", values(2, 3), values(2, 3))


def einsum():
    for equation, shapes in EQUATIONS.items():
        yield op("Einsum", [complexes(*shape) for shape in shapes], equation=equation)


def fourier():
    for suffix, lengths in (("", [6]), ("2D", [2, 5]), ("3D", [2, 1, 4])):
        yield op(f"FFT{suffix}", complexes(2, *lengths))
        yield op(f"IFFT{suffix}", complexes(2, *lengths))
        yield op(f"RFFT{suffix}", values(*(length + 1 for length in lengths)), lengths, Tcomplex=dtypes.complex128)
        yield op(f"IRFFT{suffix}", complexes(*lengths), lengths, Treal=dtypes.float64)


def xla_product():
    yield op("XlaEinsum", complexes(2, 3), complexes(4, 3), equation="ij,kj->ik")

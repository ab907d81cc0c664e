"""Matrix products and Einsum."""

from notation import COMPLEXES, FLOATS, bf16, c64, f32, f64, fails, grid, i8, i32, i64, op, values


def _matrices(batch, rows, columns, is_flipped, dtype=f32):
    return values((*batch, columns, rows) if is_flipped else (*batch, rows, columns), dtype)


def matrix_products():
    for dtype in (*FLOATS, *COMPLEXES, i32, i64):
        yield op("MatMul", values((5, 3), dtype), values((3, 19), dtype))
    for attrs in grid(transpose_a=(False, True), transpose_b=(False, True)):
        for dtype in (f32, c64):
            a, b = _matrices((), 7, 5, attrs["transpose_a"], dtype), _matrices((), 5, 3, attrs["transpose_b"], dtype)
            yield op("MatMul", a, b, **attrs)
    for rows, depth, columns in ((0, 3, 2), (2, 0, 3), (2, 3, 0), (1, 1, 1), (1, 40, 33), (33, 40, 1), (67, 35, 49)):
        yield op("MatMul", values((rows, depth)), values((depth, columns)))
    yield op("SparseMatMul", values((3, 4), bf16), values((5, 4)), transpose_b=True, a_is_sparse=True)
    yield fails(op("MatMul", values((2, 3)), values((4, 5))))
    yield fails(op("MatMul", values(3), values((3, 5))))


def batched_products():
    for name in ("BatchMatMul", "BatchMatMulV2"):
        for attrs in grid(adj_x=(False, True), adj_y=(False, True)):
            x, y = _matrices((2, 3), 4, 5, attrs["adj_x"], c64), _matrices((2, 3), 5, 7, attrs["adj_y"], c64)
            yield op(name, x, y, **attrs)
        yield fails(op(name, values((2, 3, 4)), values((3, 4, 5))))
        yield fails(op(name, values(3), values(3)))
    for first, second in (((2, 3), ()), ((), (2, 3)), ((2, 1), (3,)), ((2,), (1, 1)), ((0,), (1,)), ((), ())):
        yield op("BatchMatMulV2", values((*first, 4, 5)), values((*second, 5, 19)))
    yield op("BatchMatMulV3", values((2, 3, 4), i8, -100, 100), values((2, 4, 5), i8, -100, 100), Tout=i32)
    yield op("BatchMatMulV3", values((2, 3, 4), f64), values((5, 4), f64), Tout=f64, adj_y=True)


def cross_products():
    for size, dtype in (((3,), f32), ((2, 5, 3), f64), ((4, 3), i32), ((0, 3), f32)):
        yield op("Cross", values(size, dtype), values(size, dtype))
    yield fails(op("Cross", values(4), values(4)), same_error=False)


EQUATIONS = {
    "ij,jk->ik": ((3, 4), (4, 5)),
    "abc,cde->abde": ((2, 3, 4), (4, 5, 6)),
    "aecd,abcd->acbe": ((2, 3, 4, 5), (2, 6, 4, 5)),
    "abcd,cde->abe": ((2, 3, 4, 5), (4, 5, 6)),
    "i,j->ji": ((3,), (4,)),
    "bi,bij->jbi": ((2, 3), (2, 3, 4)),
    "i,i->": ((37,), (37,)),
    ",ij->j": ((), (2, 3)),
    "ijk,kl->l": ((2, 3, 4), (4, 5)),
    "...ij,...jk->...ik": ((2, 1, 3, 4), (5, 4, 2)),
    "i...j,j->...i": ((2, 3, 4, 5), (5,)),
    "iij,jkk->ik": ((3, 3, 4), (4, 2, 2)),
    "ab,bc->ac": ((2, 0), (0, 3)),
    "ijk->kji": ((2, 3, 4),),
    "ii->": ((4, 4),),
    "iji->ij": ((3, 2, 3),),
    "ij->iji": ((3, 2),),
    "...i->...": ((2, 3, 4),),
}


def einsum():
    for equation, shapes in EQUATIONS.items():
        yield op("Einsum", *map(values, shapes), equation=equation)
    for dtype in (f64, c64, i32):
        yield op("Einsum", values((2, 3, 4), dtype), values((2, 5, 4), dtype), equation="bik,bjk->bij")
    for equation in ("ij,kj->ik", "ij,jk", "ijk,jk->i", "ij,jk->iz", "...j,jk->k"):
        yield fails(op("Einsum", values((2, 3)), values((3, 4)), equation=equation))

"""The ops of k-means. With its seed, each picks TensorFlow's very points."""

import numpy as np
from notation import array, f32, fails, i64, op

POINTS = np.random.RandomState(0).normal(size=(30, 5)).astype(np.float32)


def nearest():
    for k in (0, 1, 3, 9):
        yield op("NearestNeighbors", POINTS[:23], POINTS[23:], array(k, i64))
    yield fails(op("NearestNeighbors", POINTS, POINTS[:, :4], array(1, i64)))
    yield fails(op("NearestNeighbors", POINTS[:0], POINTS, array(1, i64)))


def plus_plus():
    for count, seed, retries in ((1, 0, 0), (6, 0, 0), (6, -3, 2), (9, 2**40, -1), (30, 5, 0)):
        yield op("KmeansPlusPlusInitialization", POINTS, *(array(each, i64) for each in (count, seed, retries)))
    for count in (0, 31):
        yield fails(op("KmeansPlusPlusInitialization", POINTS, *(array(each, i64) for each in (count, 1, 0))))


def chains():
    for seed in (0, 1, 2, -7):
        yield op("KMC2ChainInitialization", POINTS[:, 0] ** 2, array(seed, i64))
    yield op("KMC2ChainInitialization", array([0, 0, 0], f32), array(1, i64))
    yield op("KMC2ChainInitialization", array([2], f32), array(1, i64))
    yield fails(op("KMC2ChainInitialization", array([], f32), array(1, i64)))

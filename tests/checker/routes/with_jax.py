"""usage: with_jax.py racy|careful. Pallas through Mosaic GPU and Triton, between XLA's own kernels."""

import sys

import jax
import jax.numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import mosaic_gpu, triton


def halve(given, out):
    out[...] = given[...] / 2


def rotate_values(given, out):
    place = pallas.program_id(0)
    out[place if sys.argv[1] == "careful" else 0] = given[(place + 1) % 64]


@jax.jit
def run():
    doubled = (jnp.eye(128) @ jnp.arange(256.0).reshape(128, 2))[:, 0]
    values = pallas.pallas_call(halve, doubled, compiler_params=mosaic_gpu.CompilerParams())(doubled)
    return pallas.pallas_call(
        rotate_values, values[:64], grid=(64,), compiler_params=triton.CompilerParams()
    )(values)


result = run()
print(int(result[0]), int(result[63]))

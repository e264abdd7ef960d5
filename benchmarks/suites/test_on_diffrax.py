"""A JAX suite on real libraries: differential equations with diffrax, and training with flax and optax."""

import diffrax
import equinox as eqx
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

Y0 = np.ones(3, np.float32)
BATCH = np.ones((8, 16), np.float32)


def lorenz(t, y, rate):
    return jnp.stack([rate * (y[1] - y[0]), y[0] * (28 - y[2]) - y[1], y[0] * y[1] - 8 / 3 * y[2]])


@jax.jit
def simulate(y0, rate):
    controller = diffrax.ConstantStepSize()
    saved = diffrax.SaveAt(t1=True)
    solution = diffrax.diffeqsolve(
        diffrax.ODETerm(lorenz), diffrax.Heun(), 0.0, 0.1, 0.01, y0, rate, saveat=saved, stepsize_controller=controller
    )
    return solution.ys


class Block(nn.Module):
    @nn.compact
    def __call__(self, x):
        hidden = nn.gelu(nn.Dense(32)(nn.LayerNorm()(x)))
        return x + nn.Dense(x.shape[-1])(hidden)


class Net(nn.Module):
    @nn.compact
    def __call__(self, x):
        for _ in range(3):
            x = Block()(x)
        return x


OPTIMIZER = optax.adam(1e-3)


@jax.jit
def train(params, state, x):
    gradients = jax.grad(lambda each: jnp.mean(Net().apply(each, x) ** 2))(params)
    updates, state = OPTIMIZER.update(gradients, state, params)
    return optax.apply_updates(params, updates), state


@eqx.filter_jit
def recur(cell, xs):
    def step(hidden, x):
        hidden = cell(x, hidden)
        return hidden, hidden

    return jax.lax.scan(step, jnp.zeros(cell.hidden_size), xs)[1]


def like(shapes):
    return jax.tree.map(lambda each: np.ones(each.shape, each.dtype) if hasattr(each, "shape") else each, shapes)


def test_eager():
    assert jnp.cumsum(jnp.exp(BATCH), axis=1).mean() > 0


def test_simulate():
    assert np.isfinite(simulate(Y0, np.float32(10))).all()


def test_train():
    params = like(jax.eval_shape(Net().init, jax.ShapeDtypeStruct((2,), np.uint32), BATCH))
    train(params, like(jax.eval_shape(OPTIMIZER.init, params)), BATCH)


def test_recur():
    cell = like(eqx.filter_eval_shape(eqx.nn.GRUCell, 16, 16, key=jax.ShapeDtypeStruct((2,), np.uint32)))
    assert recur(cell, np.ones((32, 16), np.float32)).shape == (32, 16)

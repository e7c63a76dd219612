"""Learn a parameter with Optax, through an inner problem that has many local minima.

The inner problem finds the frequency of a tone from a few samples. Their times were read from a clock whose rate is
off by an unknown factor. The outer problem learns that factor from tones whose frequencies are known.
"""

import jax
import jax.numpy as jnp
import numpy as np
import optax

import jaxswarm as js

TRUE_RATE = 1.25
KNOWN_FREQUENCIES = np.array([3.0, 5.5, 8.0, 12.5])

random = np.random.default_rng(0)
readings = np.sort(random.uniform(0, 6, 40))
recordings = np.sin(KNOWN_FREQUENCIES[:, None] * TRUE_RATE * readings) + 0.05 * random.normal(size=(4, 40))


def misfit(frequency, rate, recording):
    """It has a dip about every 1 / rate in frequency, so a descent from a guess would end in the wrong one."""
    return jnp.mean((jnp.sin(frequency[0] * rate * readings) - recording) ** 2)


def outer_loss(rate):
    fits = js.minimize(misfit, [(1, 25)], args=(rate,), trial_args=(recordings,), method="de", max_evals=3000)
    return jnp.mean(jnp.log(fits.x[:, 0] / KNOWN_FREQUENCIES) ** 2)


optimiser = optax.sgd(0.3)


@jax.jit
def learn(rate, state):
    loss, gradient = jax.value_and_grad(outer_loss)(rate)
    update, state = optimiser.update(gradient, state)
    return optax.apply_updates(rate, update), state, loss


if __name__ == "__main__":
    rate = jnp.float32(0.8)
    state = optimiser.init(rate)
    for step in range(21):
        rate, state, loss = learn(rate, state)
        if step % 4 == 0:
            print(f"step {step:2}: loss {loss:.2e}, rate {rate:.4f}")
    print(f"The true rate is {TRUE_RATE}.")
    assert abs(rate - TRUE_RATE) < 0.005

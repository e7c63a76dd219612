import numpy as np

import jaxswarm as js
from tests.methods import plain


def test_agrees_with_plain_numpy(x64):
    count = 7
    x, draws = plain.first_points(count), plain.Draws()
    for state in plain.states(js.DE(particles=count), 1000, 30):
        plain.same(state.members.T, x)
        picks = [draws.index(name, count - 1 - k, count) for k, name in enumerate(("base", "plus", "minus"))]
        weight = 0.4 + 0.5 * draws.uniform("mutation", count)
        crossed = np.float32(0.9) > draws.uniform("crossover", plain.DIM, count, dtype=np.float32).T
        sure, parents = draws.index("sure coordinate", plain.DIM, count), x.copy()
        for i in range(count):
            others = [(i + offset) % count for offset in range(1, count)]
            base, plus, minus = (parents[others.pop(pick[i])] for pick in picks)
            mutant, _ = plain.travel(base, weight[i] * (plus - minus))
            child = np.where(crossed[i] | (np.arange(plain.DIM) == sure[i]), mutant, parents[i])
            if plain.objective(child) <= plain.objective(parents[i]):
                x[i] = child
        draws = draws.next()

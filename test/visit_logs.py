"""Logs whose visits follow a rule that the next period's lists cannot show."""

import numpy as np
import pandas as pd

START, NUM_ITEMS = pd.Timestamp('2024-01-01'), 120


def clicks(seed=0, count=1500, first_day=0, days=50):
    """In a session, an item is mostly followed by the one with the next number."""
    rng, rows = np.random.default_rng(seed), []
    for session, minute in enumerate(np.sort(rng.choice(days * 1440, count, False))):
        user, item = rng.integers(300), rng.integers(NUM_ITEMS)
        start = START + pd.Timedelta(days=first_day, minutes=minute)
        for step in range(rng.integers(2, 6)):
            time = start + pd.Timedelta(seconds=10 * step)
            rows.append((f'u{user}', f'i{item}', time, f's{seed}-{session}'))
            item = (item + 1 if rng.random() < 0.8 else rng.integers(999)) % NUM_ITEMS
    return pd.DataFrame(rows, columns=['user', 'item', 'time', 'session'])


def baskets(seed=0, count=1500, first_day=0, days=50):
    """A basket holds most items of one recipe. Those of a recipe are 30 apart."""
    rng, rows = np.random.default_rng(seed), []
    for basket, minute in enumerate(np.sort(rng.choice(days * 1440, count, False))):
        user, recipe = rng.integers(300), rng.integers(30)
        time = START + pd.Timedelta(days=first_day, minutes=minute)
        items = {*rng.choice(range(recipe, NUM_ITEMS, 30), 3, False), rng.integers(120)}
        rows += [
            (f'u{user}', f'i{x}', time, f'b{seed}-{basket}') for x in sorted(items)
        ]
    return pd.DataFrame(rows, columns=['user', 'item', 'time', 'basket'])


def items_of(lines):
    return [line.item for line in lines]

"""Writes the two tables of this folder, which are made up. Run it here, with NumPy installed."""

import csv
from collections.abc import Iterable, Sequence

import numpy as np

ROWS = 400
rng = np.random.default_rng(0)


def write(name: str, header: Sequence[str], columns: Iterable[np.ndarray]) -> None:
    with open(name, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header, *zip(*columns)])


kind = rng.integers(3, size=ROWS)
means = np.array([[160, 7.4, 11.5], [175, 6.6, 12.5], [70, 4.8, 16.0]])[kind]
weight, width, sugar = rng.normal(means, [18, 0.35, 1.2]).T
skins = [[0.6, 0.35, 0.05], [0.1, 0.85, 0.05], [0.35, 0.05, 0.6]]
skin = np.array([rng.choice(["red", "green", "purple"], p=skins[k]) for k in kind])
write(
    "fruit.csv",
    ["weight_g", "width_cm", "sugar_percent", "skin", "fruit"],
    [weight.round().astype(int), width.round(1), sugar.round(1), skin, np.array(["apple", "pear", "plum"])[kind]],
)

area = rng.uniform(25, 140, ROWS).round(1)
rooms = np.maximum(1, rng.normal(area / 28, 0.5).round()).astype(int)
built = rng.integers(1950, 2021, ROWS)
district = rng.integers(3, size=ROWS)
rent = 200 + area * np.array([17, 12, 8])[district] + 3 * (built - 1950) + rng.normal(0, 40, ROWS)
write(
    "rents.csv",
    ["rent", "area_m2", "rooms", "built", "district"],
    [rent.round().astype(int), area, rooms, built, np.array(["centre", "harbour", "suburb"])[district]],
)

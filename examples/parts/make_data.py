"""Writes parts.csv and its photos, which are made up, into this folder or the one that is given."""

import csv
import math
import random
import struct
import sys
import zlib
from pathlib import Path

ROWS, SIDE = 400, 16
DENSITIES = {"aluminium": 2.7, "brass": 8.5, "steel": 7.9}
rng = random.Random(0)


def photo(kind: str) -> bytes:
    """Draws a round washer or a square nut. The camera zooms to fit, so a photo does not show the size."""
    radius, centre_x, centre_y = rng.uniform(5, 6.5), rng.uniform(7, 8), rng.uniform(7, 8)
    lines = bytearray()
    for row in range(SIDE):
        lines.append(0)  # a line of a PNG starts with its filter
        for column in range(SIDE):
            x, y = abs(column - centre_x) / radius, abs(row - centre_y) / radius
            is_metal = 0.55 < math.hypot(x, y) < 1 if kind == "washer" else math.hypot(x, y) > 0.35 and max(x, y) < 1
            lines.append((170 if is_metal else 30) + rng.randrange(50))
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", SIDE, SIDE, 8, 0, 0, 0, 0), b"IDAT" + zlib.compress(lines), b"IEND"]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


folder = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent
(folder / "photos").mkdir(parents=True, exist_ok=True)
with open(folder / "parts.csv", "w", newline="") as file:
    table = csv.writer(file, lineterminator="\n")
    table.writerow(["photo", "weight_g", "metal", "part"])
    for number in range(ROWS):
        kind, size, metal = rng.choice(["nut", "washer"]), rng.choice(["M6", "M8"]), rng.choice(list(DENSITIES))
        volume = {"M6": 0.3, "M8": 0.7}[size] * rng.uniform(0.9, 1.1)
        path = f"photos/{number}.png"
        (folder / path).write_bytes(photo(kind))
        table.writerow([path, round(volume * DENSITIES[metal], 2), metal, f"{size} {kind}"])

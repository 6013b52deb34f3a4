"""Writes the files of the memory benchmark into the working directory: `memory_inputs.py NAME...`."""

import gzip
import json
import struct
import sys
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

import memory_formats

MIB = 1 << 20
RANDOM = np.random.default_rng(0)


def table_text(rows: int, columns: int) -> bytes:
    """Repeats a thousand different rows, which keeps writing and compressing quick."""
    header = ",".join(f"c{i}" for i in range(columns)) + ",label\n"
    values = RANDOM.integers(0, 1000, (1000, columns))
    block = "".join(",".join(map(str, row)) + f",{'ab'[i % 2]}\n" for i, row in enumerate(values))
    return (header + block * (rows // 1000)).encode()


def table(path: Path) -> None:
    path.write_bytes(table_text(400_000, 40))


def compressed_table(path: Path) -> None:
    path.write_bytes(gzip.compress(table_text(400_000, 40), compresslevel=1))


def commas(path: Path) -> None:
    path.write_bytes(gzip.compress(b"," * 12_000_000 + b"\n"))


def text(path: Path) -> None:
    path.write_bytes(b"The quick brown fox jumps over the lazy dog.\n" * (100 * MIB // 45))


def arrays(path: Path) -> None:
    x = np.zeros((300_000, 256), np.float32)
    x[:, 0] = np.arange(len(x))
    np.savez_compressed(path, x=x, y=np.arange(len(x), dtype=np.int32) % 2)


def ids(path: Path) -> None:
    np.savez(path, x=RANDOM.integers(0, 1_000_000, (200, 4), np.int32), y=RANDOM.integers(0, 2, 200, np.int32))


def tokens(path: Path) -> None:
    x = RANDOM.integers(0, 50_000, (8, 513), np.int32)
    np.savez(path, x=x[:, :-1], y=x[:, 1:])


def png(side: int, shade: int) -> bytes:
    def chunk(kind: bytes, content: bytes) -> bytes:
        return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))

    rgb = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    pixels = (b"\0" + bytes([shade, 0, 255 - shade]) * side) * side
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", rgb) + chunk(b"IDAT", zlib.compress(pixels, 1)) + chunk(b"IEND", b"")


def image_folder(path: Path, side: int, each: int) -> None:
    for name, shade in (("dark", 20), ("light", 220)):
        (path / name).mkdir(parents=True)
        content = png(side, shade)
        for number in range(each):
            (path / name / f"{number}.png").write_bytes(content)


def unused_weights(path: Path) -> None:
    """Has the bias of a small model, beside 400 MiB that no variable takes."""
    size = 400 * MIB
    header = {
        "dense/bias": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]},
        "other": {"dtype": "U8", "shape": [size], "data_offsets": [8, 8 + size]},
    }
    encoded = json.dumps(header).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(encoded)) + encoded)
        file.truncate(file.tell() + 8 + size)


WRITERS: dict[str, Callable[[Path], None]] = {
    "table.csv": table,
    "table.csv.gz": compressed_table,
    "commas.csv.gz": commas,
    "text.txt": text,
    "arrays.npz": arrays,
    "ids.npz": ids,
    "tokens.npz": tokens,
    "images": lambda path: image_folder(path, 256, 750),
    "posters": lambda path: image_folder(path, 6000, 2),
    "unused.safetensors": unused_weights,
}

if __name__ == "__main__":
    for name in sys.argv[1:]:
        WRITERS.get(name, memory_formats.write)(Path(name))

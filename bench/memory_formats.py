"""Parquet, JSON Lines and Excel files for the memory benchmark. They are put together here, since some must lie."""

import gzip
import json
import struct
import zipfile
from collections.abc import Callable, Iterable
from itertools import repeat
from pathlib import Path

import numpy as np

MIB = 1 << 20
RANDOM = np.random.default_rng(0)

# A value of Thrift's compact protocol: its type's number, and its bytes.
Thrift = tuple[int, bytes]
PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def i32(number: int) -> Thrift:
    return 5, varint(2 * number)


def i64(number: int) -> Thrift:
    return 6, varint(2 * number)


def string(text: str) -> Thrift:
    return 8, varint(len(text)) + text.encode()


def listed(items: list[Thrift]) -> Thrift:
    return 9, bytes([0xF0 | items[0][0]]) + varint(len(items)) + b"".join(content for _, content in items)


def record(fields: dict[int, Thrift]) -> Thrift:
    return 12, b"".join(bytes([kind]) + varint(2 * key) + content for key, (kind, content) in fields.items()) + b"\0"


def page(content: bytes, count: int, encoding: int = PLAIN, size: int | None = None, dictionary: bool = False) -> bytes:
    """Claims that the content has that size once unpacked."""
    packed = gzip.compress(content, compresslevel=1)
    own = record({1: i32(count), 2: i32(encoding)} | ({} if dictionary else {3: i32(RLE), 4: i32(RLE)}))
    sizes = {2: i32(len(content) if size is None else size), 3: i32(len(packed))}
    return record({1: i32(2 if dictionary else 0)} | sizes | {7 if dictionary else 5: own})[1] + packed


def with_footer(body: bytes, footer: bytes) -> bytes:
    return b"PAR1" + body + footer + struct.pack("<I", len(footer)) + b"PAR1"


def parquet(rows: int, columns: list[bytes]) -> bytes:
    """Takes the pages of each column, which holds int32."""
    schema, chunks, offset = [record({4: string("table"), 5: i32(len(columns))})], [], 4
    for number, pages in enumerate(columns):
        schema.append(record({1: i32(1), 3: i32(0), 4: string(f"c{number}")}))
        gzipped = record({4: i32(2), 7: i64(len(pages)), 9: i64(offset)})
        chunks.append(record({3: gzipped}))
        offset += len(pages)
    group = record({1: listed(chunks), 3: i64(rows)})
    return with_footer(b"".join(columns), record({2: listed(schema), 3: i64(rows), 4: listed([group])})[1])


def parquet_table() -> bytes:
    def column(values: int) -> bytes:
        return 4 * page(RANDOM.integers(0, values, 100_000, np.int32).tobytes(), 100_000)

    return parquet(400_000, [column(1000) for _ in range(40)] + [column(2)])


def one_run(rows: int, length: int) -> bytes:
    """Has a run of one value that is that long."""
    pages = page(bytes(4), 1, dictionary=True) + page(b"\0" + varint(2 * length), rows, RLE_DICTIONARY)
    return parquet(rows, [pages, pages])


def json_lines() -> bytes:
    rows = RANDOM.integers(0, 1000, (1000, 40)).tolist()
    objects = [{f"c{k}": value for k, value in enumerate(row)} | {"label": i % 2} for i, row in enumerate(rows)]
    return "".join(json.dumps(row) + "\n" for row in objects).encode() * 200


def workbook(path: Path, rows: Iterable[str], shared: Iterable[str] = ()) -> None:
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    relations = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    sheets = '<sheets><sheet name="a" sheetId="1" r:id="a"/></sheets>'
    parts = {
        "xl/workbook.xml": [f'<workbook {main} xmlns:r="{relations}">{sheets}</workbook>'],
        "xl/_rels/workbook.xml.rels": [
            '<Relationships xmlns="http://schemas.openxmlformats.org/package/2006/relationships">',
            f'<Relationship Id="a" Type="{relations}/worksheet" Target="worksheets/sheet1.xml"/></Relationships>',
        ],
        "xl/sharedStrings.xml": [f"<sst {main}>", *shared, "</sst>"],
        "xl/worksheets/sheet1.xml": [f"<worksheet {main}><sheetData>", *rows, "</sheetData></worksheet>"],
    }
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, pieces in parts.items():
            with archive.open(name, "w") as part:
                for piece in pieces:
                    part.write(piece.encode())


def sheet_rows(rows: int) -> Iterable[str]:
    for i, values in enumerate(RANDOM.integers(0, 1000, (rows, 20)).tolist()):
        yield "<row>" + "".join(f"<c><v>{value}</v></c>" for value in [*values, i % 2]) + "</row>"


CONTENTS: dict[str, Callable[[], bytes]] = {
    "table.parquet": parquet_table,
    "cut.parquet": lambda: parquet_table()[:-1000],
    "list.parquet": lambda: with_footer(b"", b"\x29\xfc" + varint(2**31 - 1)),
    "rows.parquet": lambda: one_run(2_000_000_000, 2_000_000_000),
    "run.parquet": lambda: one_run(100, 2_000_000_000),
    "page.parquet": lambda: parquet(1, [page(bytes(1000 * MIB), 1, size=4)]),
    "table.jsonl": json_lines,
    "line.jsonl.gz": lambda: gzip.compress(b'{"a":"') + gzip.compress(b"a" * 10 * MIB) * 200,
    "keys.jsonl": lambda: json.dumps(dict.fromkeys(range(2_000_000), 1)).encode(),
}

WORKBOOKS: dict[str, Callable[[Path], None]] = {
    "table.xlsx": lambda path: workbook(path, sheet_rows(50_000)),
    "sheet.xlsx": lambda path: workbook(path, repeat("<row><c><v>1</v></c><c><v>2</v></c></row>" * 25_000, 1000)),
    "strings.xlsx": lambda path: workbook(path, sheet_rows(10), repeat("<si/>" * 1000, 3000)),
    "far.xlsx": lambda path: workbook(path, repeat('<row><c r="XFD1"><v>1</v></c></row>', 400_000)),
}


def write(path: Path) -> None:
    if path.name in WORKBOOKS:
        WORKBOOKS[path.name](path)
    else:
        path.write_bytes(CONTENTS[path.name]())

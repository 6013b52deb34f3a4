"""The jobs and commands of the memory benchmark."""

from dataclasses import dataclass
from typing import Any

from peers.job import Job


def job(source: str, *layers: Any, optimizer: str = "sgd", data: Job | None = None, **train: Any) -> Job:
    return {
        "model": [*layers, {"type": "dense", "units": 2}],
        "loss": "softmax_cross_entropy",
        "optimizer": optimizer,
        "data": {"train": source} | (data or {}),
        "train": {"batch_size": 16, "steps": 2, "keep_checkpoints": 1} | train,
    }


def embedding(**train: Any) -> Job:
    """Has a weight of 122 MiB and two slots of that size. An epoch takes three steps."""
    table = {"type": "embedding", "input_dim": 1_000_000, "output_dim": 32}
    return job("ids.npz", table, "flatten", optimizer="adam", data={"validation_split": 0.2}, batch_size=64, **train)


def loops(turns: int, depth: int, differentiated: bool) -> Job:
    """Loops over a batch of 256 bytes. Behind a weight they have a gradient, which stacks that batch for every turn."""
    before = [{"type": "dense", "units": 4}] if differentiated else []
    repeat = {"type": "repeat", "turns": turns, "depth": depth}
    return job("random:4:2", *before, repeat, steps=1) | {"plugins": ["repeat.wasm"]}


CHARACTERS = [{"type": "embedding", "input_dim": 32, "output_dim": 4}, {"type": "dense", "units": 32}]
# For 2,048 rows each branch takes 312 MiB, and all three are alive at once.
BRANCHES = [{"type": "dense", "name": name, "units": 40_000, "inputs": ["input"]} for name in "abc"]
WIDE = [*BRANCHES, {"type": "add", "inputs": ["a", "b", "c"]}, "relu"]

# For 2,048 rows the activations of these blocks take 768 MiB, and those of one 32 MiB.
BLOCKS = [{"type": "dense", "units": 4096}, "relu", {"type": "dense", "units": 16}] * 24
# For 8 rows of 512 tokens the logits take 781 MiB.
HEAD = [{"type": "embedding", "input_dim": 50_000, "output_dim": 16}, {"type": "dense", "units": 50_000}]

JOBS: dict[str, Job] = {
    "table": job("table.csv"),
    "compressed": job("table.csv.gz"),
    "commas": job("commas.csv.gz"),
    "text": job("text.txt") | {"model": CHARACTERS},
    "arrays": job("arrays.npz"),
    "images": job("images", "global_avg_pool2d"),
    "posters": job("posters", "global_avg_pool2d", data={"resize": [32, 32]}),
    "embedding": embedding(steps=10, checkpoint_every=5),
    "epochs": embedding(steps=9),
    "best": embedding(steps=7, early_stopping={}),
    "replicas": embedding(steps=3, accumulate=2) | {"strategy": {"type": "mirrored", "replicas": 2}},
    "layers": job("random:2048:2", *[{"type": "dense", "units": 2048}] * 16, steps=1),
    "activations": job("random:4:2", *WIDE, batch_size=512, steps=1),
    "wide": job("random:4:2", *WIDE, batch_size=2048, steps=0),
    "blocks": job("random:4:2", *BLOCKS, batch_size=2048, steps=1),
    "vocabulary": job("tokens.npz", batch_size=8, steps=1) | {"model": HEAD},
    "recurrence": job("random:4096x2:2", {"type": "gru", "units": 128}, steps=1),
    "turns": loops(5_000_000, depth=1, differentiated=False),
    "stacks": loops(1_000_000, depth=1, differentiated=True),
    "nest": loops(10, depth=6, differentiated=True),
    "tall": loops(20_000_000, depth=1, differentiated=True),
    "endless": loops(2**31 - 1, depth=2, differentiated=False),
    "deep": loops(2, depth=1000, differentiated=True),
    "small": job("random:4:2"),
}


@dataclass(frozen=True)
class Case:
    name: str
    # A word of the command that is JOB.yaml names a job's file, and JOB.run a finished run of it.
    # Its output is `out`, which starts as a copy of `resumes` if that is set.
    command: str
    # The command must succeed under this limit, in MiB, unless its input is invalid.
    enough: int
    invalid: bool = False
    resumes: str = ""
    # If set, a limit of the sandbox must end the command, with these words in its error.
    stopped_by: str = ""


CASES = [
    Case("run: a table", "run table.yaml --out out", 400),
    Case("run: a compressed table", "run compressed.yaml --out out", 400),
    Case("run: a row of 12 million commas", "run commas.yaml --out out", 100, invalid=True),
    Case("formats: a Parquet table", "run small.yaml --data table.parquet --out out", 400),
    Case("formats: JSON Lines", "run small.yaml --data table.jsonl --out out", 400),
    Case("formats: a workbook", "run small.yaml --data table.xlsx --out out", 400),
    Case("formats: Parquet that is cut short", "run small.yaml --data cut.parquet --out out", 100, invalid=True),
    Case(
        "formats: a footer with a list of 2 billion", "run small.yaml --data list.parquet --out out", 100, invalid=True
    ),
    Case("formats: 2 billion rows in 200 bytes", "run small.yaml --data rows.parquet --out out", 100, invalid=True),
    Case("formats: a run longer than its page", "run small.yaml --data run.parquet --out out", 100, invalid=True),
    Case("formats: a page that hides 1,000 MiB", "run small.yaml --data page.parquet --out out", 100, invalid=True),
    Case("formats: a line of 2,000 MiB", "run small.yaml --data line.jsonl.gz --out out", 100, invalid=True),
    Case("formats: 2 million keys", "run small.yaml --data keys.jsonl --out out", 100, invalid=True),
    Case("formats: a sheet that unpacks to 1 GB", "run small.yaml --data sheet.xlsx --out out", 100, invalid=True),
    Case("formats: 3 million shared strings", "run small.yaml --data strings.xlsx --out out", 100, invalid=True),
    Case("formats: cells in the last column", "run small.yaml --data far.xlsx --out out", 100, invalid=True),
    Case("run: a text", "run text.yaml --out out", 400),
    Case("run: an .npz", "run arrays.yaml --out out", 400),
    Case("run: 1,500 images", "run images.yaml --out out", 400),
    Case("run: images of 36 megapixels", "run posters.yaml --out out", 600),
    Case("run: large activations", "run activations.yaml --out out", 300),
    Case("run: recomputed activations", "run blocks.yaml --out out", 300),
    Case("run: a vocabulary of 50,000", "run vocabulary.yaml --out out", 200),
    Case("run: 16 large layers, profiled", "run layers.yaml --profile --out out", 640),
    Case("run: replicas and accumulation", "run replicas.yaml --out out", 1000),
    Case("run: --init", "run embedding.yaml --init embedding.run/model.safetensors --steps 1 --out out", 740),
    Case("run: --init with unused tensors", "run small.yaml --init unused.safetensors --out out", 440),
    Case("loops: a gru over 4,096 steps", "run recurrence.yaml --out out", 400),
    Case("loops: 5 million turns that keep nothing", "run turns.yaml --out out", 200),
    Case("loops: a million stacked turns", "run stacks.yaml --out out", 400),
    Case("loops: a million stacked turns, nested 6 deep", "run nest.yaml --out out", 640),
    Case("loops: stacks of 5 GB", "run tall.yaml --out out", 400, invalid=True),
    Case("loops: stacks of 5 GB on the reference", "run tall.yaml --device reference --out out", 400, invalid=True),
    Case("loops: 2 billion turns of 2 billion", "run endless.yaml --out out", 200, stopped_by="--max-loop-nodes"),
    Case("loops: nested 1,000 deep", "run deep.yaml --out out", 200, stopped_by="loops nest"),
    Case("checkpoint: every 5 steps", "run embedding.yaml --out out", 740),
    Case("checkpoint: every epoch, with room for copies", "run epochs.yaml --out out", 1500),
    Case("checkpoint: with the best weights", "run best.yaml --out out", 740),
    Case("checkpoint: --resume", "run embedding.yaml --resume --steps 11 --out out", 740, resumes="embedding.run"),
    Case("explain: a large model", "explain embedding.yaml", 740),
    Case("eval: large activations", "eval wide.run --data random:4:2", 512),
    Case("eval: a large model", "eval layers.run --data random:2048:2 --batch-size 2048", 360),
    Case("eval: a vocabulary of 50,000", "eval vocabulary.run --data tokens.npz --batch-size 8", 200),
    Case("eval: a table", "eval table.run --data table.csv --batch-size 4096", 400),
    Case("predict: large activations", "predict wide.run --data random:4:2 -o out.npy", 512),
    Case("predict: a large embedding", "predict embedding.run --data ids.npz -o out.csv", 260),
    Case("predict: an .npz", "predict arrays.run --data arrays.npz --batch-size 4096 -o out.csv", 400),
    Case("predict: 1,500 images", "predict images.run --data images -o out.csv", 400),
    Case("export: a large model", "export layers.run -o out.onnx", 280),
    Case("export: large activations", "export wide.run -o out.onnx", 64),
]

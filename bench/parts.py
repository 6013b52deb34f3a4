"""The parts of the benchmark. Each prints a Markdown table, and records the targets that it misses.

A row shows one round, that with the median ratio, and each ratio is that of the figures as the row shows them.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from statistics import median
from typing import TypeVar

import generation
import jobs
import machine
import operations
from common import heading, row, shown
from measure import SHORT_RUN, Meter, PeerTiming, Timing
from peers.job import Job

# The least speed against the fastest peer.
SPEED_TARGETS = {
    "mlp": 1.5,
    "cnn": 2.5,
    "resnet20": 2.5,
    "mobilenet": 2.5,
    "wide": 1.2,
    "gpt": 2.0,
    "lstm": 1.1,
    "stock-lstm": 1.1,
}
AUTOCAST_TARGETS = {"wide": 1.2, "gpt": 2.0, "resnet20": 2.0}
LORA_TARGETS = [(jobs.DISTILGPT2, 2.0), (jobs.DISTILBERT, 1.5), (jobs.SMOLLM2, 2.0)]

AVX2_ONLY = {
    "TRAINHOST_CPU": "avx2+adders" if machine.has_split_adders() else "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}
BESIDE_A_PEER = ("ms a step", "of the peak", "peer", "its ms", "speed", "peak MB", "its MB", "memory")

Round = TypeVar("Round", bound=Sequence[float])
peak_gflops = cache(machine.peak_gflops)


def fastest(timings: Iterable[PeerTiming]) -> PeerTiming:
    return min(timings, key=lambda timing: timing.step_ms)


def median_round(rounds: Iterable[Round]) -> Round:
    """Orders the rounds by their first figure over their second. Of two in the middle, it takes the higher."""
    ordered = sorted(rounds, key=lambda figures: figures[0] / figures[1])
    return ordered[len(ordered) // 2]


@dataclass
class Bench:
    meter: Meter
    names: list[str]  # of the jobs
    rounds: int
    thorough: bool
    llama_bench: str
    missed: list[str] = field(default_factory=list)
    surveys: dict[str, list[PeerTiming]] = field(default_factory=dict)

    @property
    def examples(self) -> list[str]:
        return [name for name in self.names if name in jobs.EXAMPLES]

    def ratio(self, what: str, over: float, under: float, least: float = 0, most: float = math.inf) -> str:
        return self.judge(what, shown(over) / shown(under), least, most)

    def judge(self, what: str, value: float, least: float = 0, most: float = math.inf) -> str:
        if least <= value <= most:
            return f"{value:.2f}x"
        self.missed.append(f"{what} is {value:.3f}x, not " + (f"at least {least}x" if least else f"at most {most}x"))
        return f"{value:.2f}x (missed)"

    def share_of_peak(self, count: int, ms: float, threads: int = machine.cores()) -> str:
        return f"{count / (1e6 * shown(ms)) / peak_gflops(self.meter.scratch, threads):.0%}"

    def survey(self, name: str) -> list[PeerTiming]:
        """Times every peer that has a job's layers, once. To the peers, both LSTMs are the same job."""
        name = name.removeprefix("stock-")
        if name not in self.surveys:
            peers = [peer for peer in self.meter.pythons if name in jobs.EXAMPLES or peer.startswith("torch")]
            self.surveys[name] = [self.meter.peer(peer, jobs.named(name)) for peer in peers]
        return self.surveys[name]

    def alternate(self, first: Callable[[], float], second: Callable[[], float]) -> tuple[float, float]:
        return median_round((first(), second()) for _ in range(self.rounds))

    def peers(self) -> None:
        heading("Every peer", "job", "peer", "ms a step", "peak MB", "seconds to the first step")
        for name in dict.fromkeys(name.removeprefix("stock-") for name in self.names):
            for timing in self.survey(name):
                row(name, timing.name, timing.step_ms, timing.peak_mb, timing.first_step_s)

    def beside_a_peer(self, name: str, count: int, pairs: list[tuple[Timing, PeerTiming]], least: float) -> None:
        """Prints the row of a step of count operations."""
        figures = [(ours.step_ms, peer.step_ms, ours.peak_mb, peer.peak_mb) for ours, peer in pairs]
        ours_ms, peer_ms, ours_mb, peer_mb = median_round(figures)
        speed = self.ratio(f"{name}'s speed", peer_ms, ours_ms, least=least)
        memory = self.ratio(f"{name}'s memory", ours_mb, peer_mb, most=0.5)
        share = self.share_of_peak(count, ours_ms)
        row(name, ours_ms, share, pairs[0][1].name, peer_ms, speed, ours_mb, peer_mb, memory)

    def speed(self) -> None:
        peak = peak_gflops(self.meter.scratch, machine.cores())
        title = f"The fastest peer, on {machine.cores()} cores with a peak of {peak:.0f} GFLOP/s"
        heading(title, "job", *BESIDE_A_PEER)
        for name in self.names:
            job, best = jobs.named(name), fastest(self.survey(name)).name
            pairs = [(self.meter.trainhost(job), self.meter.peer(best, job)) for _ in range(self.rounds)]
            self.beside_a_peer(name, operations.of_step(job), pairs, SPEED_TARGETS[name])

    def bfloat16(self) -> None:
        """Without 16-bit products, autocast takes many times as long as float32, and is no peer."""
        is_native = machine.has_bfloat16_products()
        title = f"mixed_bfloat16 {'with' if is_native else 'without'} 16-bit products"
        autocast = ["autocast's ms", "speed"] if is_native else []
        heading(title, "job", "ms a step", "of the peak", "float32's ms", "speed", *autocast)
        for name in (name for name in self.names if name in AUTOCAST_TARGETS):
            plain = jobs.named(name)
            mixed = jobs.with_section(plain, "train", precision="mixed_bfloat16")
            rounds = []
            for _ in range(self.rounds):
                times = [self.meter.trainhost(job).step_ms for job in (mixed, plain)]
                if is_native:
                    times.insert(1, self.meter.peer("torch", mixed).step_ms)
                rounds.append(times)
            ours, *peers, float32 = median_round(rounds)
            gain = self.ratio(f"{name}'s gain from bfloat16", float32, ours, least=1.4 if is_native else 1)
            cells = [name, ours, self.share_of_peak(operations.of_step(plain), ours), float32, gain]
            for peer in peers:
                cells += [peer, self.ratio(f"{name}'s speed in bfloat16", peer, ours, least=AUTOCAST_TARGETS[name])]
            row(*cells)

    def contenders(self, name: str) -> list[str]:
        """Leaves out the peers that took twice the best time on the example, and one that is slow to compile."""
        survey = self.survey(name)
        best = fastest(survey)
        close = [t.name for t in survey if t is best or t.step_ms < 2 * best.step_ms and t.name != "torch-compile"]
        return list(self.meter.pythons) if self.thorough else close

    def variants(self) -> None:
        heading("Other sizes", "job", "change", "ms a step", "peer", "its ms", "speed")
        meter = replace(self.meter, seconds=self.meter.seconds / 2, steps={})
        for name in self.examples:
            variants = jobs.variants(jobs.named(name))
            by_peer = [meter.peer_on_each(peer, list(variants.values())) for peer in self.contenders(name)]
            for i, (change, job) in enumerate(variants.items()):
                peer, ours = fastest(timings[i] for timings in by_peer), meter.trainhost(job)
                speed = self.ratio(f"{name}'s speed with {change}", peer.step_ms, ours.step_ms, least=1)
                row(name, change, ours.step_ms, peer.name, peer.step_ms, speed)

    def avx2(self) -> None:
        heading("Both held to AVX2", "job", "ms a step", "torch", "speed")
        meter = replace(self.meter, environment=AVX2_ONLY, steps={})
        for name in self.examples:
            ours, peer = meter.trainhost(jobs.named(name)), meter.peer("torch", jobs.named(name))
            speed = self.ratio(f"{name}'s speed with AVX2", peer.step_ms, ours.step_ms, least=1)
            row(name, ours.step_ms, peer.step_ms, speed)

    def update_timer(self, optimizer: str, steps: int) -> Callable[[], float]:
        """Returns a function that times an optimizer of bench/adam on 10 million parameters, in ms a step."""
        flags = ("--plugin", str(self.meter.plugin("adam")), "--set", f"optimizer.type={optimizer}")
        return lambda: self.meter.profile(jobs.ten_million_parameters(), steps, *flags)["optimizer"]

    def adam(self) -> None:
        heading("Adam on 10 million parameters", "a plugin of primitive ops, ms", "torch with fused=True, ms", "time")
        job = jobs.ten_million_parameters()
        ours, peer = self.alternate(
            self.update_timer("plain_adam", 100),
            lambda: self.meter.peer("torch-update", job, self.meter.pythons["torch"]).step_ms,
        )
        row(ours, peer, self.ratio("Adam's time", ours, peer, most=1.2))

    def wasm(self) -> None:
        heading("Arithmetic in Wasm: Adam on 10 million parameters", "a Wasm kernel, ms", "primitive ops, ms", "time")
        kernel, ops = self.alternate(self.update_timer("kernel_adam", 20), self.update_timer("plain_adam", 100))
        row(kernel, ops, f"{shown(kernel) / shown(ops):.1f}x")

    def cost(self, name: str, change: str, job: Job, most: float) -> None:
        """Times the two side by side, because their difference is smaller than the noise between runs."""
        changed, plain = median_round(self.meter.side_by_side(job, jobs.named(name)) for _ in range(self.rounds))
        row(name, change, changed, plain, self.ratio(f"{name}'s time with {change}", changed, plain, most=most))

    def options(self) -> None:
        heading("The cost of options", "job", "option", "ms a step", "without it", "time")
        for name in self.examples:
            job = jobs.named(name)
            self.cost(name, "2 mirrored replicas", jobs.with_section(job, "strategy", type="mirrored", replicas=2), 1.1)
            if name == "cnn":
                self.cost(name, "unfused batch norm", jobs.with_layers(job, "batch_norm", fused=False), 1.5)
            if name == "resnet20":
                self.cost(name, "mixed_float16", jobs.with_section(job, "train", precision="mixed_float16"), 1.25)

    def ranks(self) -> None:
        """Gives each rank one core and the example's batch, so two ranks do twice the work."""
        heading("cnn on MPI", "trainer", "baseline, ms a step", "two ranks", "rate")
        meter = replace(self.meter, seconds=2 * self.meter.seconds, steps={})  # MPI's start-up varies a lot
        job, one, two = jobs.named("cnn"), meter.on_ranks(1), meter.on_ranks(2)
        single = jobs.with_section(job, "strategy", type="multi_worker")
        double = jobs.with_section(single, "train", batch_size=2 * job["train"]["batch_size"])
        runs = [(one, single), (two, double), (meter.on_separate_ranks(), job)]

        def time_round(order: int) -> list[float]:
            return [on.by_difference(own) for on, own in runs[::order]][::order]

        # Every other round runs backwards, so that a drift in the machine's speed favours neither.
        rounds = [time_round(order=(-1) ** i) for i in range(5 * self.rounds)]

        def rate(trainer: str, ms: Sequence[float], least: float = 0) -> None:
            row(trainer, *ms, self.judge("the rate of two ranks", 2 * shown(ms[0]) / shown(ms[1]), least=least))

        rate("trainhost", median_round(times[:2] for times in rounds), least=1.8)
        rate("two separate runs, which exchange nothing", median_round(times[::2] for times in rounds))
        separate, together = median_round([times[2], times[1]] for times in rounds)
        share = self.judge("the rate of two ranks over that of two separate runs", separate / together, least=0.95)
        row("trainhost, with two separate runs as the baseline", separate, together, share)
        steps = max(5, int(self.meter.seconds * 1e3 / rounds[0][0] / 2))
        peer = self.alternate(lambda: one.ddp(job, steps), lambda: two.ddp(job, steps))
        rate("DistributedDataParallel on Gloo", peer)

    def lora(self) -> None:
        heading("A LoRA step", "model", *BESIDE_A_PEER)
        meter = replace(self.meter, seconds=2 * self.meter.seconds)  # a step takes about a second
        python = meter.pythons["torch"]
        for model, least in LORA_TARGETS:
            job, name = jobs.lora(model, meter.scratch), model.name.partition("/")[2]
            pairs = [(meter.trainhost(job), meter.peer("peft", job, python)) for _ in range(self.rounds)]
            self.beside_a_peer(name, operations.of_lora_step(model), pairs, least)

    def generate(self) -> None:
        columns = ("text", "threads", "ms a token", "of the peak", "llama.cpp's weights", "its ms", "speed")
        heading("Generation with SmolLM2-135M", *columns)
        both = generation.Generators(self.meter, self.llama_bench)
        for threads in sorted({1, machine.cores()}):
            dtype = both.faster_dtype(threads)
            rounds: dict[generation.Case, list[tuple[float, float]]] = {case: [] for case in generation.CASES}
            for _ in range(self.rounds):
                peer_ms = cache(lambda prompt_tokens: both.llama(dtype, threads, prompt_tokens))
                for case, pairs in rounds.items():
                    pairs.append((both.trainhost(case, threads), peer_ms(case.prompt_tokens)))
            for case, pairs in rounds.items():
                ours, peer = median_round(pairs)
                count = operations.of_token(generation.MODEL, case.prompt_tokens + generation.TOKENS // 2)
                speed = self.ratio(f"generation ({case.name}) on {threads} threads", peer, ours, least=1)
                row(case.name, threads, ours, self.share_of_peak(count, ours, threads), dtype, peer, speed)

    def wall_ms(self, job: Job, steps: int) -> float:
        return 1e3 * median(self.meter.train(job, steps).seconds for _ in range(2 * self.rounds + 1))

    def startup(self) -> None:
        heading("Start-up", f"a whole {SHORT_RUN}-step run of mlp, ms", "peer", "its first step, ms", "time")
        job, quickest = jobs.named("mlp"), min(self.survey("mlp"), key=lambda timing: timing.first_step_s).name
        ours, peer = self.alternate(
            lambda: self.wall_ms(job, SHORT_RUN), lambda: 1e3 * self.meter.peer(quickest, job).first_step_s
        )
        row(ours, quickest, peer, self.ratio("start-up", ours, peer, most=0.1))

    def depth(self) -> None:
        heading("Tracing, compiling and one step", "layers", "ms more than 1 layer", "ms a layer", "against 250 layers")
        base = self.wall_ms(jobs.deep(1), 1)
        extra = {layers: self.wall_ms(jobs.deep(layers), 1) - base for layers in (250, 500, 1000)}
        for layers, ms in extra.items():
            growth = self.ratio(f"the time of each of {layers} layers", ms / layers, extra[250] / 250, most=1.5)
            row(layers, ms, ms / layers, growth)


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part
    for part in (
        Bench.peers,
        Bench.speed,
        Bench.bfloat16,
        Bench.lora,
        Bench.generate,
        Bench.variants,
        Bench.avx2,
        Bench.adam,
        Bench.wasm,
        Bench.options,
        Bench.ranks,
        Bench.startup,
        Bench.depth,
    )
}

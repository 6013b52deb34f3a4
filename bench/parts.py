"""The parts of the benchmark. Each prints a Markdown table, and records the targets that it misses."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from statistics import median

import jobs
from common import heading, row
from measure import SHORT_RUN, Meter, PeerTiming
from peers.job import Job

AVX2_ONLY = {
    "TRAINHOST_CPU": "avx2",
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
}


def fastest(timings: Iterable[PeerTiming]) -> PeerTiming:
    return min(timings, key=lambda timing: timing.step_ms)


@dataclass
class Bench:
    meter: Meter
    examples: list[str]
    rounds: int
    thorough: bool
    missed: list[str] = field(default_factory=list)
    surveys: dict[str, list[PeerTiming]] = field(default_factory=dict)

    def ratio(self, what: str, value: float, least: float = 0, most: float = float("inf")) -> str:
        if least <= value <= most:
            return f"{value:.2f}x"
        self.missed.append(f"{what} is {value:.2f}x, not " + (f"at least {least}x" if least else f"at most {most}x"))
        return f"{value:.2f}x (missed)"

    def survey(self, name: str) -> list[PeerTiming]:
        """Times every peer on an example, once."""
        if name not in self.surveys:
            self.surveys[name] = [self.meter.peer(peer, jobs.example(name)) for peer in self.meter.pythons]
        return self.surveys[name]

    def alternate(self, first: Callable[[], float], second: Callable[[], float]) -> tuple[float, float, float]:
        """Returns the median of each measurement, and that of first over second."""
        pairs = [(first(), second()) for _ in range(self.rounds)]
        return median(a for a, _ in pairs), median(b for _, b in pairs), median(a / b for a, b in pairs)

    def peers(self) -> None:
        heading("Every peer", "job", "peer", "ms a step", "peak MB", "seconds to the first step")
        for name in self.examples:
            for timing in self.survey(name):
                row(name, timing.name, timing.step_ms, timing.peak_mb, timing.first_step_s)

    def speed(self) -> None:
        heading("The fastest peer", "job", "ms a step", "peer", "its ms", "speed", "peak MB", "its MB", "memory")
        for name in self.examples:
            job, best = jobs.example(name), fastest(self.survey(name)).name
            pairs = [(self.meter.trainhost(job), self.meter.peer(best, job)) for _ in range(self.rounds)]
            ours_ms, peer_ms = (median(pair[side].step_ms for pair in pairs) for side in (0, 1))
            ours_mb, peer_mb = (median(pair[side].peak_mb for pair in pairs) for side in (0, 1))
            speed = median(peer.step_ms / ours.step_ms for ours, peer in pairs)
            faster = self.ratio(f"{name}'s speed", speed, least=1.3 if name == "resnet20" else 1.5)
            smaller = self.ratio(f"{name}'s memory", ours_mb / peer_mb, most=0.5)
            row(name, ours_ms, best, peer_ms, faster, ours_mb, peer_mb, smaller)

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
            variants = jobs.variants(jobs.example(name))
            by_peer = [meter.peer_on_each(peer, list(variants.values())) for peer in self.contenders(name)]
            for i, (change, job) in enumerate(variants.items()):
                peer, ours = fastest(timings[i] for timings in by_peer), meter.trainhost(job)
                speed = self.ratio(f"{name}'s speed with {change}", peer.step_ms / ours.step_ms, least=1)
                row(name, change, ours.step_ms, peer.name, peer.step_ms, speed)

    def avx2(self) -> None:
        heading("Both held to AVX2", "job", "ms a step", "torch", "speed")
        meter = replace(self.meter, environment=AVX2_ONLY, steps={})
        for name in self.examples:
            ours, peer = meter.trainhost(jobs.example(name)), meter.peer("torch", jobs.example(name))
            speed = self.ratio(f"{name}'s speed with AVX2", peer.step_ms / ours.step_ms, least=1)
            row(name, ours.step_ms, peer.step_ms, speed)

    def update_timer(self, optimizer: str, steps: int) -> Callable[[], float]:
        """Returns a function that times an optimizer of bench/adam on 10 million parameters, in ms a step."""
        plugin = self.meter.scratch / "adam.wasm"
        if not plugin.exists():
            self.meter.execute([self.meter.binary, "plugin", "build", jobs.ROOT / "bench" / "adam", "-o", plugin], {})
        flags = ("--plugin", str(plugin), "--set", f"optimizer.type={optimizer}")
        return lambda: self.meter.profile(jobs.ten_million_parameters(), steps, *flags)["optimizer"]

    def adam(self) -> None:
        heading("Adam on 10 million parameters", "a plugin of primitive ops, ms", "torch with fused=True, ms", "time")
        job = jobs.ten_million_parameters()
        ours, peer, ratio = self.alternate(
            self.update_timer("plain_adam", 100),
            lambda: self.meter.peer("torch-update", job, self.meter.pythons["torch"]).step_ms,
        )
        row(ours, peer, self.ratio("Adam's time", ratio, most=1.2))

    def wasm(self) -> None:
        heading("Arithmetic in Wasm: Adam on 10 million parameters", "a Wasm kernel, ms", "primitive ops, ms", "time")
        kernel, ops, ratio = self.alternate(self.update_timer("kernel_adam", 20), self.update_timer("plain_adam", 100))
        row(kernel, ops, f"{ratio:.1f}x")

    def cost(self, name: str, change: str, job: Job, most: float) -> None:
        """Times the two side by side, because their difference is smaller than the noise between runs."""
        pairs = [self.meter.side_by_side(job, jobs.example(name)) for _ in range(self.rounds)]
        changed, plain = (median(pair[side] for pair in pairs) for side in (0, 1))
        ratio = median(a / b for a, b in pairs)
        row(name, change, changed, plain, self.ratio(f"{name}'s time with {change}", ratio, most=most))

    def options(self) -> None:
        heading("The cost of options", "job", "option", "ms a step", "without it", "time")
        for name in self.examples:
            job = jobs.example(name)
            self.cost(name, "2 mirrored replicas", jobs.with_section(job, "strategy", type="mirrored", replicas=2), 1.1)
            if name == "cnn":
                self.cost(name, "unfused batch norm", jobs.with_layers(job, "batch_norm", fused=False), 1.5)
            if name == "resnet20":
                self.cost(name, "mixed_float16", jobs.with_section(job, "train", precision="mixed_float16"), 1.25)

    def ranks(self) -> None:
        """Gives each rank one core and the example's batch, so two ranks do twice the work."""
        heading("cnn on MPI", "trainer", "one rank, ms a step", "two ranks", "rate")
        meter = replace(self.meter, seconds=2 * self.meter.seconds, steps={})  # MPI's start-up varies a lot
        job, one, two = jobs.example("cnn"), meter.on_ranks(1), meter.on_ranks(2)
        single = jobs.with_section(job, "strategy", type="multi_worker")
        double = jobs.with_section(single, "train", batch_size=2 * job["train"]["batch_size"])
        runs = (one, single), (two, double), (meter.on_separate_ranks(), job)
        rounds = [[on.trainhost(own).step_ms for on, own in runs] for _ in range(5 * self.rounds)]
        ours = [median(times) for times in zip(*rounds)]
        joint, separate = (median(2 * times[0] / times[i] for times in rounds) for i in (1, 2))
        row("trainhost", ours[0], ours[1], self.ratio("the rate of two ranks", joint, least=1.8))
        row("two separate runs, which exchange nothing", ours[0], ours[2], f"{separate:.2f}x")
        steps = max(5, int(self.meter.seconds * 1e3 / ours[0] / 2))
        peer = self.alternate(lambda: one.ddp(job, steps), lambda: two.ddp(job, steps))
        row("DistributedDataParallel on Gloo", peer[0], peer[1], f"{2 * peer[2]:.2f}x")

    def lora(self) -> None:
        heading("A LoRA step", "model", "ms a step", "PEFT's ms", "speed", "peak MB", "PEFT's MB", "memory")
        meter = replace(self.meter, seconds=5 * self.meter.seconds)  # a step takes about a second
        python = meter.pythons["torch"]
        for model in jobs.PRETRAINED:
            job, name = jobs.lora(model, meter.scratch), model.name.partition("/")[2]
            pairs = [(meter.trainhost(job), meter.peer("peft", job, python)) for _ in range(self.rounds)]
            ours_ms, peer_ms = (median(pair[side].step_ms for pair in pairs) for side in (0, 1))
            ours_mb, peer_mb = (median(pair[side].peak_mb for pair in pairs) for side in (0, 1))
            speed = median(peer.step_ms / ours.step_ms for ours, peer in pairs)
            faster = self.ratio(f"{name}'s speed", speed, least=1.0)
            smaller = self.ratio(f"{name}'s memory", ours_mb / peer_mb, most=0.5)
            row(name, ours_ms, peer_ms, faster, ours_mb, peer_mb, smaller)

    def wall_ms(self, job: Job, steps: int) -> float:
        return 1e3 * median(self.meter.train(job, steps).seconds for _ in range(2 * self.rounds + 1))

    def startup(self) -> None:
        heading("Start-up", f"a whole {SHORT_RUN}-step run of mlp, ms", "peer", "its first step, ms", "time")
        job, quickest = jobs.example("mlp"), min(self.survey("mlp"), key=lambda timing: timing.first_step_s).name
        ours, peer, ratio = self.alternate(
            lambda: self.wall_ms(job, SHORT_RUN), lambda: 1e3 * self.meter.peer(quickest, job).first_step_s
        )
        row(ours, quickest, peer, self.ratio("start-up", ratio, most=0.1))

    def depth(self) -> None:
        heading("Tracing, compiling and one step", "layers", "ms more than 1 layer", "ms a layer", "against 250 layers")
        base = self.wall_ms(jobs.deep(1), 1)
        extra = {layers: self.wall_ms(jobs.deep(layers), 1) - base for layers in (250, 500, 1000)}
        for layers, ms in extra.items():
            growth = ms / layers / (extra[250] / 250)
            row(layers, ms, ms / layers, self.ratio(f"the time of each of {layers} layers", growth, most=1.5))


PARTS: dict[str, Callable[[Bench], None]] = {
    part.__name__: part
    for part in (
        Bench.peers,
        Bench.speed,
        Bench.variants,
        Bench.avx2,
        Bench.adam,
        Bench.wasm,
        Bench.options,
        Bench.ranks,
        Bench.lora,
        Bench.startup,
        Bench.depth,
    )
}

import { Attrs } from "./attrs";
import * as raw from "./raw";
import { DType } from "./raw";
import { Shaped, Tensor, handlesOf } from "./tensor";

/** An array with real values, which stay on the host until they are read. */
export class Buffer extends Shaped {
  /** A copy of the elements, in row-major order. T is f32, i32 or i64; u16 for 16-bit floats; u8 for bools. */
  read<T>(): StaticArray<T> {
    const values = new StaticArray<T>(this.size);
    raw.host.readBuffer(this.handle, changetype<usize>(values), values.length * <i32>sizeof<T>());
    return values;
  }

  /** Sets all of an output's elements. */
  write<T>(values: StaticArray<T>): void {
    raw.host.writeBuffer(this.handle, changetype<usize>(values), values.length * <i32>sizeof<T>());
  }
}

/** The arguments of one run of a kernel. */
export class KernelRun {
  constructor(private call: Attrs) {}

  get inputs(): Buffer[] { return this.call.objects<Buffer>("inputs"); }
  /** They start as zeros. A gradient kernel has one for each input. */
  get outputs(): Buffer[] { return this.call.objects<Buffer>("outputs"); }
  /** In a gradient kernel, the forward kernel's outputs. */
  get results(): Buffer[] { return this.call.objects<Buffer>("results"); }
  get resultGradients(): Buffer[] { return this.call.objects<Buffer>("result_gradients"); }
  get attributes(): ArrayBuffer { return this.call.bytes("attributes").buffer; }
}

/** The dtype and shape of a kernel's output. */
export class KernelOutput {
  constructor(readonly dtype: DType, readonly shape: i32[]) {}

  static like(x: Tensor): KernelOutput { return new KernelOutput(x.dtype, x.shape); }
}

const kernels: Map<string, Kernel> = new Map<string, Kernel>();

/**
 * The module's own numeric code, which runs in the sandbox at every step. Make it at the top level: it must work in a
 * fresh instance, so it can rely only on its KernelRun. gradient computes the gradients of its inputs.
 */
export class Kernel {
  constructor(readonly name: string, readonly run: (run: KernelRun) => void, readonly gradient: Kernel | null = null) {
    if (kernels.has(name)) throw new Error(`two kernels are called ${name}`);
    kernels.set(name, this);
  }

  /** Applies the kernel as an op. The attributes reach it, and its gradient, unchanged. */
  apply(inputs: Tensor[], outputs: KernelOutput[], attributes: ArrayBufferView = new Uint8Array(0)): Tensor[] {
    const spec = new Attrs().putBytes("attributes", attributes);
    const gradient = this.gradient;
    if (gradient) spec.put("gradient", gradient.name);
    for (let i = 0; i < outputs.length; i++) spec.put("outputs", new Attrs().put("dtype", outputs[i].dtype).put("shape", outputs[i].shape));
    const results = [new Tensor(raw.kernel(this.name, handlesOf(inputs), spec.handle))];
    while (results.length < outputs.length) results.push(results[0].result(results.length));
    return results;
  }
}

export function runKernel(call: Attrs): void {
  const name = call.get<string>("kernel");
  if (!kernels.has(name)) raw.fail(`the module has no kernel ${name}; make it at the top level`);
  kernels.get(name).run(new KernelRun(call));
}

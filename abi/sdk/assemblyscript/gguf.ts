// How an architecture's language models are exported for llama.cpp.

import { Attrs } from "./attrs";

/** A tensor of a GgufFile. */
export class GgufTensor {
  constructor(private fields: Attrs) {}

  /** Swaps the axes of a matrix. */
  transpose(): GgufTensor {
    this.fields.put("transpose", true);
    return this;
  }

  /** Picks entries of the first axis, after any transposition: row i is the former rows[i]. */
  rows(rows: i32[]): GgufTensor {
    this.fields.put("rows", rows);
    return this;
  }
}

/** Gathers a file's metadata and tensors. The host adds the tokenizer, and chooses the dtypes. */
export class GgufFile {
  constructor(private call: Attrs) {}

  /** Adds metadata, of which general.architecture is required. A value is a string, a bool, an integer (uint32) or a float (float32). */
  set<T>(key: string, value: T): void {
    this.call.put("metadata", new Attrs().put("key", key).put("value", value).put("is_bool", isBoolean<T>()));
  }

  /** Adds a variable under llama.cpp's name. Every variable must be in at least one tensor. */
  tensor(name: string, variable: string): GgufTensor {
    const fields = new Attrs().put("name", name).put("variable", variable);
    this.call.put("tensors", fields);
    return new GgufTensor(fields);
  }

  /** Adds a vector of constants. */
  constant(name: string, values: f64[]): void {
    this.call.put("tensors", new Attrs().put("name", name).put("values", values));
  }
}

export type GgufFunction = (file: GgufFile) => void;

// An architecture is a whole pretrained model, named after the model_type of its config.json. Its options are the keys of that file
// which it reads, and its variables have the names and layouts of the checkpoint's tensors.

import { Attrs } from "./attrs";
import { Component } from "./component";
import { GgufFile, GgufFunction } from "./gguf";
import { JsonObject } from "./json";
import * as raw from "./raw";
import { Tensor } from "./tensor";

/** The collection for the variables of a classifier's head, which a checkpoint may lack. */
export const HEAD_COLLECTION: string = "head";

/** A batch of texts. The batch may be empty. */
export class Tokens {
  constructor(
    /** int32 [batch, time], padded on the right with 0. */
    readonly ids: Tensor,
    /** bool [batch, time], and false at padding. */
    readonly mask: Tensor,
    /** int32 [time]. It counts up from 0, or in generation from the number of cached tokens. */
    readonly positions: Tensor,
    /** int32 [batch, time]: transformers' token_type_ids. It is 0 unless the rows are pairs of texts. */
    readonly types: Tensor,
  ) {}
}

type ArchitectureFunction = (task: string, tokens: Tokens) => Tensor;

/** A registered architecture. Its methods add to its description. */
export class Architecture extends Component {
  private tasks: string[] = [];
  private classNames: JsonObject = new JsonObject();
  private describeFile: GgufFunction | null = null;

  constructor(modelType: string, doc: string, private forward: ArchitectureFunction) {
    super(modelType, "architecture", doc);
  }

  /**
   * Adds a task, with the name of transformers' class for it. "causal_lm" wants logits [batch, time, vocabulary] for the token after
   * each one, which must not see later ones. "classification" wants [batch, classes], and needs the option num_labels.
   */
  task(name: string, className: string): Architecture {
    this.tasks.push(name);
    this.description.set("tasks", this.tasks).set("class_names", this.classNames.set(name, className));
    return this;
  }

  /** transformers' base_model_prefix, which a checkpoint may leave out of its names. */
  basePrefix(prefix: string): Architecture {
    this.description.set("base_prefix", prefix);
    return this;
  }

  /** Names the option that holds the number of positions. A text may have that many tokens, less the reserved ones. */
  positionsOption(name: string, reserved: i32 = 0): Architecture {
    this.description.set("positions_option", name).set("reserved_positions", reserved);
    return this;
  }

  /** Lets its language models be exported for llama.cpp. describe fails for a setting that llama.cpp cannot express. */
  gguf(describe: GgufFunction): Architecture {
    this.describeFile = describe;
    this.description.set<string[]>("hooks", ["gguf"]);
    return this;
  }

  run(hook: string, call: Attrs): void {
    if (hook == "gguf") {
      const describe = this.describeFile!;
      describe(new GgufFile(call));
      return;
    }
    const tokens = new Tokens(
      call.object<Tensor>("ids"), call.object<Tensor>("mask"), call.object<Tensor>("positions"), call.object<Tensor>("token_types"),
    );
    call.put("outputs", [this.forward(call.get<string>("task"), tokens)]);
  }
}

/** Adds an architecture, which returns logits. It needs at least one task(). */
export function architecture(modelType: string, doc: string, forward: ArchitectureFunction): Architecture {
  return new Architecture(modelType, doc, forward);
}

/**
 * Returns x, whose axis runs over the tokens' positions. In generation it stores x at those positions, and returns all that the
 * cache of that name has room for, from position 0 on. The caller masks what lies past each position.
 */
export function cache(x: Tensor, name: string, axis: i32): Tensor {
  return new Tensor(raw.cache(name, x.handle, axis));
}

import { Attrs } from "./attrs";
import { Current } from "./call";
import { JsonObject } from "./json";
import * as raw from "./raw";
import { Field } from "./raw";
import { callComponent } from "./scopes";
import { Tensor } from "./tensor";

/** A setting that a job can give a component. List it in the component's options(). */
export class AnyOption {
  readonly description: JsonObject = new JsonObject();
  /** The record option that this one is a field of. */
  parent: AnyOption | null = null;

  constructor(readonly name: string, type: string, doc: string) {
    this.description.set("name", name).set("type", type).set("doc", doc);
  }

  /** False when the option has no default and the job leaves it out. */
  get isSet(): bool {
    const parent = this.parent;
    return (!parent || parent.isSet) && this.holder().has(this.name);
  }

  protected holder(): Attrs {
    const parent = this.parent;
    return parent ? parent.holder().object<Attrs>(parent.name) : Current.optionsOwner.object<Attrs>("options");
  }
}

/** An option with a value of type T. Bounds apply to each number of a list. */
export class Option<T> extends AnyOption {
  /** The value for the layer that is being traced, or the variable that is being updated. */
  get value(): T {
    if (!this.isSet) raw.fail(`the option ${this.name} has no value; list it in the component's options(), and give it a default or check isSet`);
    return this.holder().get<T>(this.name);
  }

  /** The word that the job gives in place of integers, or null. */
  get word(): string | null {
    const isWord = this.isSet && raw.fieldType(this.holder().handle, this.name) == Field.String;
    return isWord ? this.holder().get<string>(this.name) : null;
  }

  byDefault(value: T): Option<T> { return this.describe("default", value); }
  byDefaultWord(word: string): Option<T> { return this.describe("default", word); }
  /** The value that a job's null stands for. Without it, null is the same as leaving the option out. */
  ifNull(value: T): Option<T> { return this.describe("null", value); }
  /** The job must set it. `trainhost plugin test` uses the example. */
  required(example: T): Option<T> { return this.describe("required", true).example(example); }
  example(value: T): Option<T> { return this.describe("example", value); }
  min(bound: f64): Option<T> { return this.describe("min", bound); }
  max(bound: f64): Option<T> { return this.describe("max", bound); }
  above(bound: f64): Option<T> { return this.describe("above", bound); }
  below(bound: f64): Option<T> { return this.describe("below", bound); }
  /** The values of a string, or the words that may stand in place of integers. */
  choices(words: string[]): Option<T> { return this.describe("choices", words); }

  private describe<V>(key: string, value: V): Option<T> {
    this.description.set(key, value);
    return this;
  }
}

/** An option that holds another layer, which a job writes as {type: lstm, units: 8}. */
export class LayerOption extends AnyOption {
  /** The name of the layer's component: its type. */
  get component(): string { return this.layer.get<string>("type"); }
  /** The name that the job gives the layer, or null. */
  get layerName(): string | null { return this.layer.has("name") ? this.layer.get<string>("name") : null; }

  /** Whether the layer has a bool option of that name, which is true. */
  flag(option: string): bool {
    return raw.fieldType(this.layer.handle, option) == Field.Int && this.layer.get<i64>(option) != 0;
  }

  /** Runs the layer under a name, as callComponent does. */
  call(name: string, inputs: Tensor[]): Tensor[] { return callComponent(this.component, name, inputs, this.layer); }

  /** The job must set it. `trainhost plugin test` uses the example, which is JSON: `{"type": "dense", "units": 6}`. */
  required(example: string): LayerOption {
    this.description.set("required", true).setJson("example", example);
    return this;
  }

  private get layer(): Attrs { return this.holder().object<Attrs>(this.name); }
}

/** Declares an option that holds a layer. */
export function layerOption(name: string, doc: string): LayerOption {
  return new LayerOption(name, "layer", doc);
}

/** Declares an option. T is bool, i32, i64, f64 or string, or an array of any but bool. */
export function option<T>(name: string, doc: string): Option<T> {
  return new Option<T>(name, typeName<T>(), doc);
}

/** Declares an option that holds others. */
export function recordOption(name: string, doc: string, fields: AnyOption[]): AnyOption {
  const record = new AnyOption(name, "record", doc);
  for (let i = 0; i < fields.length; i++) fields[i].parent = record;
  record.description.set("fields", describeOptions(fields));
  return record;
}

export function describeOptions(options: AnyOption[]): JsonObject[] {
  return options.map<JsonObject>((o: AnyOption): JsonObject => o.description);
}

function typeName<T>(): string {
  if (isArray<T>()) return typeName<valueof<T>>() + "s";
  if (isBoolean<T>()) return "bool";
  if (isInteger<T>()) return "int";
  return isFloat<T>() ? "float" : "string";
}

import * as raw from "./raw";
import { Field, Handle } from "./raw";

/** Named values on the host: an op's attributes, or a component's options. Each name holds a list. */
export class Attrs {
  constructor(readonly handle: Handle = raw.newRecord()) {}

  /** Appends a number, bool, string or Attrs, or an array of them. */
  put<T>(key: string, value: T): Attrs {
    if (isArray<T>()) {
      // A list of numbers exists even when it is empty, as the shape of a scalar is.
      if (isFloat<valueof<T>>()) raw.putFloats(this.handle, key, []);
      if (isInteger<valueof<T>>()) raw.putInts(this.handle, key, []);
      for (let i = 0; i < value.length; i++) this.put(key, value[i]);
    } else if (isString<T>()) {
      raw.putString(this.handle, key, value);
    } else if (isFloat<T>()) {
      raw.putFloat(this.handle, key, <f64>value);
    } else if (isInteger<T>()) {
      raw.putInt(this.handle, key, <i64>value);
    } else {
      raw.putHandle(this.handle, key, value.handle);
    }
    return this;
  }

  /** Reads a number, bool or string, or a whole list of them. */
  get<T>(key: string, index: i32 = 0): T {
    if (isArray<T>()) {
      const values = instantiate<T>();
      for (let i = 0; i < raw.count(this.handle, key); i++) values.push(this.get<valueof<T>>(key, i));
      return values;
    } else if (isString<T>()) {
      return String.UTF8.decode(this.bytes(key, index).buffer);
    } else if (isFloat<T>()) {
      return <T>raw.getFloat(this.handle, key, index);
    } else {
      const value = raw.getInt(this.handle, key, index);
      if (<i64>(<T>value) != value) raw.fail(`${key} is ${value}, which is too large for the plugin's ${nameof<T>()}`);
      return <T>value;
    }
  }

  has(key: string): bool {
    return raw.fieldType(this.handle, key) != Field.Absent;
  }

  bytes(key: string, index: i32 = 0): Uint8Array {
    const data = new Uint8Array(raw.getString(this.handle, key, index, new Uint8Array(0)));
    raw.getString(this.handle, key, index, data);
    return data;
  }

  putBytes(key: string, data: ArrayBufferView): Attrs {
    const name = String.UTF8.encode(key);
    raw.host.putString(this.handle, changetype<usize>(name), name.byteLength, data.dataStart, data.byteLength);
    return this;
  }

  /** Reads a handle as a T: a Tensor, Variable, Buffer or Attrs. */
  object<T>(key: string, index: i32 = 0): T {
    return instantiate<T>(raw.getHandle(this.handle, key, index));
  }

  objects<T>(key: string): T[] {
    const values: T[] = [];
    for (let i = 0; i < raw.count(this.handle, key); i++) values.push(this.object<T>(key, i));
    return values;
  }
}

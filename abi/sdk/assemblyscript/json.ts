/** A JSON object of the module's description. */
export class JsonObject {
  private members: Map<string, string> = new Map<string, string>();

  /** Sets a member to a number, bool, string or JsonObject, or an array of them. */
  set<T>(key: string, value: T): JsonObject {
    this.members.set(key, encode(value));
    return this;
  }

  /** Sets a member to a value that is written as JSON already. */
  setJson(key: string, json: string): JsonObject {
    this.members.set(key, json);
    return this;
  }

  toString(): string {
    const keys = this.members.keys();
    const parts: string[] = [];
    for (let i = 0; i < keys.length; i++) parts.push(`"${keys[i]}":${this.members.get(keys[i])}`);
    return `{${parts.join(",")}}`;
  }
}

function encode<T>(value: T): string {
  if (isArray<T>()) {
    const parts: string[] = [];
    for (let i = 0; i < value.length; i++) parts.push(encode(value[i]));
    return `[${parts.join(",")}]`;
  } else if (isString<T>()) {
    return quote(value);
  } else {
    return value.toString();
  }
}

function quote(text: string): string {
  let quoted = "";
  for (let i = 0; i < text.length; i++) {
    const char = text.charAt(i);
    const plain = char >= " " && char != '"' && char != "\\";
    quoted += plain ? char : "\\u" + text.charCodeAt(i).toString(16).padStart(4, "0");
  }
  return `"${quoted}"`;
}

import { Attrs } from "./attrs";
import { Current } from "./call";
import { Component, components } from "./component";
import { JsonObject } from "./json";
import { runKernel } from "./kernel";
import * as raw from "./raw";
import { Handle } from "./raw";

export function trainhost_describe(): void {
  const described = components.values().map<JsonObject>((c: Component): JsonObject => c.description);
  raw.describe(new JsonObject().set("abi_minor", raw.MINOR).set("components", described).toString());
}

export function trainhost_call(handle: Handle): void {
  const call = new Attrs(handle);
  Current.call = call;
  Current.optionsOwner = call;
  const hook = call.get<string>("hook");
  if (hook == "kernel") {
    runKernel(call);
  } else {
    components.get(call.get<string>("component")).run(hook, call);
  }
}

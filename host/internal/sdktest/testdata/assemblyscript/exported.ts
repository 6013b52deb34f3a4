// The twin of ../go/gguf.go.

import { GgufFile, Initializer, Tensor, Tokens, architecture, option, weight } from "../../../../../abi/sdk/assemblyscript";

const width = option<i32>("width", "").byDefault(2);

function forward(_task: string, tokens: Tokens): Tensor {
  return weight("table.weight", Initializer.normal(0, 1), [4, width.value]).gather(tokens.ids);
}

function describe(file: GgufFile): void {
  file.set("toy.width", width.value);
  file.set("toy.epsilon", 0.5);
  file.set("toy.parallel", true);
  file.set("general.architecture", "toy");
  file.constant("constant", [1, 2.5]);
  file.tensor("plain", "table.weight");
  file.tensor("arranged", "table.weight").transpose().rows([2, 0]);
}

architecture("exported", "", forward).task("causal_lm", "Exported").gguf(describe).options([width]);

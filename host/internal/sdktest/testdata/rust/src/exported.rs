//! The twin of ../../go/gguf.go.

use trainhost::{Architecture, GgufExporter, GgufFile, Initializer, Task, Tensor, Tokens, weight};

trainhost::options! {
    /// It uses all that the hook gguf offers.
    pub struct Exported {
        /// The width of its table.
        width: usize = 2,
    }
}

impl Architecture for Exported {
    fn forward(&self, _: Task, tokens: Tokens) -> Tensor {
        weight("table.weight", Initializer::Ones, &[4, self.width]).gather(tokens.ids)
    }
}

impl GgufExporter for Exported {
    fn gguf(&self, file: GgufFile) {
        file.set("toy.width", self.width);
        file.set("toy.epsilon", 0.5);
        file.set_bool("toy.parallel", true);
        file.set("general.architecture", "toy");
        file.constant("constant", &[1.0, 2.5]);
        file.tensor("plain", "table.weight");
        file.tensor("arranged", "table.weight")
            .transpose()
            .rows(&[2, 0]);
    }
}

package guest

const ggufHook = "gguf"

// GGUFExporter is an Architecture whose language models can be exported for llama.cpp.
type GGUFExporter interface {
	// GGUF describes the file. It calls Fail for a setting that llama.cpp cannot express.
	GGUF(file GGUFFile)
}

// GGUFFile gathers a file's metadata and tensors. The host adds the tokenizer, and chooses the dtypes.
type GGUFFile struct{}

// Set adds metadata, of which general.architecture is required. A value is a string, a bool, an int (uint32) or a float64 (float32).
func (GGUFFile) Set(key string, value any) {
	_, isBool := value.(bool)
	call.put("metadata", Attrs{"key": key, "value": value, "is_bool": isBool})
}

// GGUFTensor is a tensor of the file. Every variable must be in at least one.
type GGUFTensor struct {
	// Name is llama.cpp's, and Variable the checkpoint's.
	Name, Variable string
	// Transpose swaps the axes of a matrix.
	Transpose bool
	// Rows, unless it is nil, then picks entries of the first axis: row i of the tensor is row Rows[i].
	Rows []int
	// Values, in place of a Variable, makes it a vector of constants.
	Values []float64
}

// Add adds a tensor.
func (GGUFFile) Add(t GGUFTensor) {
	fields := Attrs{"name": t.Name, "variable": t.Variable, "transpose": t.Transpose}
	if t.Rows != nil {
		fields["rows"] = t.Rows
	}
	if t.Values != nil {
		fields["values"] = t.Values
	}
	call.put("tensors", fields)
}

// addGGUFHook does nothing unless the component is a GGUFExporter.
func (c *component) addGGUFHook() {
	if _, ok := c.prototype.(GGUFExporter); ok {
		c.hooks[ggufHook] = func(c *component) { c.configured(call).(GGUFExporter).GGUF(GGUFFile{}) }
	}
}

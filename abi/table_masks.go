package abi

func masks() []Function {
	return []Function{
		fn(Tracing, "mask_of", "value:handle", Handle,
			"A tensor's mask, or 0 if it has none: bools in the shape of its first axes, which are false at padding."),
		fn(Tracing, "with_mask", "value:handle mask:handle", Handle, "The same values with another mask, or with none if mask is 0."),
	}
}

package link

// AppendCustom adds a custom section to a module.
func AppendCustom(module []byte, name string, content []byte) []byte {
	return appendSized(append(module, sectionCustom), append(text(name), content...))
}

// Custom returns the content of a module's custom section, which is nil if it has none of that name.
func Custom(module []byte, name string) (content []byte, err error) {
	defer recoverError(&err)
	sections(module, moduleHeader, func(id byte, r *reader) {
		if id == sectionCustom && r.name() == name {
			content = r.rest
		}
	})
	return content, nil
}

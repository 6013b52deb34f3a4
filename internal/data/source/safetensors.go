package source

import (
	"cmp"
	"context"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostResident is the size of the largest array of a safetensors file that is loaded, if the memory limit is no object.
const mostResident = 256 << 20

// openSafetensors leaves large arrays in the file. They are read row by row and not mapped: the page cache serves both
// alike, but mapped pages count as the process's own, and touching one after the file has shrunk is a crash.
func openSafetensors(_ context.Context, path string, r Request) (Contents, error) {
	resident, room := int64(mostResident), r.MostBytes
	if r.Ranks != nil { // either all divide an array, or all leave it on disk
		room = r.Ranks.LeastMemory
	}
	if room > 0 {
		const share = 4 // the arrays of two splits then leave half to the model
		resident = min(resident, room/int64(share*max(len(r.Columns), 2)))
	}
	const negligible = 1 << 20
	loaded := max(safetensors.HeaderMemory(path)-negligible, 0)
	tooLarge := r.admit("the header of "+path, loaded)
	if tooLarge != nil {
		return Contents{}, tooLarge
	}
	isDivided := map[string]bool{}
	tensors, left, err := safetensors.ReadChosen(path, func(name string, t tensor.Type) bool {
		if !r.wantsArray(name) {
			return false
		}
		size := int64(t.Bytes())
		if size > resident && len(t.Shape) > 1 && t.Shape[1:].Size() > 1 { // classes are fitted to all of a column of labels
			size /= int64(t.Shape[0])
			tooLarge = cmp.Or(tooLarge, r.admit("a row of "+path, size))
			return false
		}
		loaded += r.Ranks.ShareOf(t)
		tooLarge = cmp.Or(tooLarge, r.admit(path, loaded))
		isDivided[name] = r.Ranks.Divides(t)
		return tooLarge == nil && !isDivided[name]
	})
	if err = cmp.Or(err, tooLarge); err != nil {
		return Contents{}, err
	}
	arrays := map[string]*Array{}
	for name, values := range tensors {
		arrays[name] = &Array{Values: values, File: left[name]}
		if isDivided[name] {
			arrays[name], err = r.readShare(values.Type(), left[name])
		}
		if err != nil {
			return Contents{}, err
		}
	}
	return pickArrays(path, arrays, r)
}

func (r Request) readShare(t tensor.Type, rows *safetensors.Rows) (*Array, error) {
	reader, err := rows.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	a := r.newArray(t)
	return a, a.fill(reader.Read)
}

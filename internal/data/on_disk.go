package data

import (
	"cmp"

	"github.com/trainhost/trainhost/internal/format/safetensors"
	"github.com/trainhost/trainhost/internal/tensor"
)

// mostResident is the size of the largest array of a safetensors file that is loaded, if the memory limit is no object.
const mostResident = 256 << 20

// openSafetensors leaves large arrays in the file. They are read row by row and not mapped: the page cache serves both
// alike, but mapped pages count as the process's own, and touching one after the file has shrunk is a crash.
func openSafetensors(path string, r request) (contents, error) {
	resident := int64(mostResident)
	if r.MostBytes > 0 {
		const share = 8 // four arrays then leave half to the model
		resident = min(resident, r.MostBytes/share)
	}
	const negligible = 1 << 20
	loaded := max(safetensors.HeaderMemory(path)-negligible, 0)
	tooLarge := r.admit("the header of "+path, loaded)
	if tooLarge != nil {
		return contents{}, tooLarge
	}
	named, left, err := safetensors.ReadSome(path, func(t tensor.Type) bool {
		size := int64(t.Bytes())
		if size > resident && len(t.Shape) > 1 && t.Shape[1:].Size() > 1 { // classes are fitted to all of a column of labels
			size /= int64(t.Shape[0])
			tooLarge = cmp.Or(tooLarge, r.admit("a row of "+path, size))
			return false
		}
		loaded += size
		tooLarge = cmp.Or(tooLarge, r.admit(path, loaded))
		return tooLarge == nil
	})
	if err = cmp.Or(err, tooLarge); err != nil {
		return contents{}, err
	}
	found, err := pickArrays(path, named, r)
	for name, rows := range left {
		for _, a := range found.each() {
			if a.x == named[name] {
				a.xFile = rows
			} else if a.y == named[name] {
				a.yFile = rows
			}
		}
	}
	return found, err
}

// readRow checks each row as it arrives, which spares a pass over the whole file before the first step.
func (c *column) readRow(reader safetensors.RowReader, row int, room *scratch) error {
	if err := reader.Read(room.row.Data, row); err != nil {
		return err
	}
	return c.checkRows(room.row, row)
}

func (c *column) gatherFromFile(out *tensor.Tensor, rows []int, room *scratch) error {
	reader, err := c.file.Open()
	if err != nil {
		return err
	}
	defer reader.Close()
	outBytes := c.row.Bytes()
	for i, row := range rows {
		if err := c.readRow(reader, row, room); err != nil {
			return err
		}
		c.convertRow(out.Data[i*outBytes:][:outBytes], room.row.Data, room)
	}
	return nil
}

// sample returns the stored rows, or the first few of those that are in a file.
func (c *column) sample() (*tensor.Tensor, error) {
	if c.file == nil {
		return c.stored, nil
	}
	const sampleElements = 1 << 20
	head := tensor.New(c.stored.DType, c.stored.Shape.With(0, min(sampleElements/c.width+1, c.stored.Shape[0])))
	reader, err := c.file.Open()
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	return head, reader.Read(head.Data, 0)
}

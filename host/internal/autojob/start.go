package autojob

import (
	"github.com/trainhost/trainhost/internal/data"
	"github.com/trainhost/trainhost/internal/data/table"
	"github.com/trainhost/trainhost/internal/job"
	"github.com/trainhost/trainhost/internal/tensor"
)

// Start is the model of train.init, whose weights the chosen layers must fit however many rows there are now. Nil is none.
type Start struct {
	// Stored are the file's tensors, and Loaded those that the rules of train.init leave. They need no data.
	Stored, Loaded map[string]*tensor.Tensor
	// Encoding is nil if the file has none.
	Encoding *data.Encoding
}

// suitsTableModel is false for the weights of any other model, such as the plain perceptron.
func (s *Start) suitsTableModel() bool { return s == nil || s.Stored["hidden1/reach"] != nil }

// units returns the widths of the two hidden layers.
func (s *Start) units(otherwise int) (first, second int) {
	if s != nil {
		kernel := s.Stored["hidden2/kernel"]
		if kernel != nil && len(kernel.Shape) == 2 {
			return kernel.Shape[0], kernel.Shape[1]
		}
	}
	return otherwise, otherwise
}

// keepsColumns reports whether weights are loaded that depend on which columns have embeddings.
func (s *Start) keepsColumns() bool {
	return s != nil && s.Encoding != nil && (s.Loaded["hidden1/kernel"] != nil || s.Loaded["embedding1/embeddings"] != nil)
}

// embeddedColumns returns those that the model has embeddings for, in the order of its layers, and whether it reads x too.
func (s *Start) embeddedColumns() (embedded []table.Categorical, readsX bool) {
	for _, c := range s.Encoding.Columns {
		stored := s.Stored[embeddingName(len(embedded))+"/embeddings"]
		if c.Input && c.Name != job.DefaultInput && stored != nil && len(stored.Shape) == 2 {
			embedded = append(embedded, table.Categorical{Name: c.Name, Slots: stored.Shape[0]})
		}
	}
	return embedded, len(embedded) == 0 || s.Encoding.Column(job.DefaultInput) != nil
}

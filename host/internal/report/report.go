// Package report shows a run to people. A Recorder follows its metrics.jsonl, and turns that into a TensorBoard event file
// and into curves. Write renders the run as one HTML page that needs no script and no network, and WriteComparison
// several runs. stored.go reads a run's logs back.
//
// What depends on the clock is only in the event file, so that equal runs have equal metrics.jsonl files.
package report

import (
	"embed"
	"html/template"
	"io"
	"sync"
	"time"

	"github.com/trainhost/trainhost/host/internal/model"
)

// Outcome is how a run ended.
type Outcome string

// The outcomes.
const (
	Finished    Outcome = "finished"
	Interrupted Outcome = "interrupted"
	Failed      Outcome = "failed"
)

// Run is what a report shows. Its text may come from anyone.
type Run struct {
	Name    string
	Outcome Outcome
	// Reason says more about the outcome, or is empty.
	Reason string
	Ended  time.Time
	// Step is the last one taken, of Steps that were planned.
	Step, Steps int64
	History     History

	// Confusion is that of the evaluation after step EvaluatedAt, or zero.
	Confusion   model.Confusion
	EvaluatedAt int64
	ClassName   func(class int) string
	// ConfusionTarget names the column that it is about, unless that goes without saying.
	ConfusionTarget string

	Layers   []model.LayerSummary
	Plugins  []Plugin
	Settings []Setting
	// Job is the text of the job file.
	Job string
}

// Plugin is a module, and those of its components that the job names.
type Plugin struct {
	Name, SHA256 string
	Size         int
	Components   []string
}

// Setting is one of the job's main choices.
type Setting struct{ Name, Value string }

var (
	//go:embed *.html
	templateFiles embed.FS
	//go:embed page.css
	style string
)

var templates = sync.OnceValues(func() (*template.Template, error) {
	return template.New("").Funcs(template.FuncMap{"visible": visible, "pieces": pieces}).ParseFS(templateFiles, "*.html")
})

func execute(w io.Writer, file string, content any) error {
	t, err := templates()
	if err != nil {
		return err
	}
	return t.ExecuteTemplate(w, file, content)
}

// Write renders the report of a run.
func Write(w io.Writer, run Run) error { return execute(w, "page.html", newPage(run)) }

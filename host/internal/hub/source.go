package hub

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/trainhost/trainhost/internal/files"
	"github.com/trainhost/trainhost/internal/job"
)

// Prefix starts the text of a source that is on the hub.
const Prefix = job.HubPrefix

const defaultRevision = "main"

var (
	namePattern   = regexp.MustCompile(`^(\w([\w.-]{0,94}\w)?/)?\w([\w.-]{0,94}\w)?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
	pagePattern   = regexp.MustCompile(`^(?:https?://(?:www\.)?(?:huggingface|hf)\.co/|hf://)([\w.-]+(?:/[\w.-]+)?)`)
)

// Source is where a model comes from: a Name on the hub, or else a Folder.
type Source struct {
	Name string
	// Revision is a branch, a tag or a commit. Empty means main.
	Revision string
	Folder   string
}

// ParseSource reads hf:NAME, hf:NAME@REVISION or a folder's path. It looks at neither the disk nor the network.
func ParseSource(text string) (Source, error) {
	if text == "" {
		return Source{}, errors.New("the model's source is empty; write hf:OWNER/NAME or a folder")
	}
	if page := pagePattern.FindStringSubmatch(text); page != nil {
		return Source{}, fmt.Errorf("a model's source is not a URL; write %s%.200s", Prefix, page[1])
	}
	if strings.HasPrefix(text, "https://") || strings.HasPrefix(text, "http://") {
		return Source{}, errors.New("a model's source is not a URL; write hf:OWNER/NAME, and set HF_ENDPOINT for another hub")
	}
	rest, isOnHub := strings.CutPrefix(text, Prefix)
	if !isOnHub {
		return Source{Folder: text}, nil
	}
	name, revision, hasRevision := strings.Cut(rest, "@")
	if hasRevision && revision == "" {
		return Source{}, fmt.Errorf("%.200q has no revision after the @; write a branch, a tag or a commit, or leave the @ out", text)
	}
	if lower := strings.ToLower(revision); commitPattern.MatchString(lower) {
		revision = lower
	}
	source := Source{Name: name, Revision: revision}
	return source, source.check()
}

// check holds a name and a revision to what is safe in a URL and in a path of the cache.
func (s Source) check() error {
	// The cache writes the slash as "--".
	if !namePattern.MatchString(s.Name) || strings.Contains(s.Name, "--") || strings.Contains(s.Name, "..") {
		return fmt.Errorf("%.200q is not the name of a model on the hub; write hf:OWNER/NAME, as in hf:distilbert/distilgpt2", s.Name)
	}
	if s.Revision != "" && !files.IsPortableName(s.Revision) {
		return fmt.Errorf("%.200q is not a revision; write a branch, a tag or a commit after the @", s.Revision)
	}
	return nil
}

// IsFolder reports whether the source is on this machine, and not on the hub.
func (s Source) IsFolder() bool { return s.Folder != "" }

// String returns the text that ParseSource reads.
func (s Source) String() string {
	switch {
	case s.IsFolder():
		return s.Folder
	case s.Revision == "":
		return Prefix + s.Name
	}
	return Prefix + s.Name + "@" + s.Revision
}

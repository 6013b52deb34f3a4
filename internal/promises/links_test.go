package promises

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeBlock       = regexp.MustCompile("(?s)```.*?```")
	inlineCode      = regexp.MustCompile("`[^`\n]*`")
	markdownLink    = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	markdownHeading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInSlug       = regexp.MustCompile(`[^a-z0-9_ -]`)
)

func prose(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return codeBlock.ReplaceAllString(string(text), "")
}

func anchors(t *testing.T, path string) (slugs []string) {
	for _, match := range markdownHeading.FindAllStringSubmatch(prose(t, path), -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlug.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-"))
	}
	return slugs
}

func TestLinksLeadSomewhereAndTheReadmeHasEveryPage(t *testing.T) {
	const readme = "../../README.md"
	pages, _ := filepath.Glob("../../docs/*.md")
	if len(pages) == 0 {
		t.Fatal("found no pages")
	}
	for _, page := range pages {
		if !strings.Contains(prose(t, readme), "(docs/"+filepath.Base(page)+")") {
			t.Errorf("the README does not link %s", page)
		}
	}
	for _, page := range append(pages, readme) {
		for _, match := range markdownLink.FindAllStringSubmatch(inlineCode.ReplaceAllString(prose(t, page), ""), -1) {
			target, anchor, _ := strings.Cut(match[1], "#")
			if strings.Contains(target, "://") {
				continue
			}
			path := page
			if target != "" {
				path = filepath.Join(filepath.Dir(page), target)
			}
			if _, err := os.Stat(path); err != nil || (anchor != "" && !slices.Contains(anchors(t, path), anchor)) {
				t.Errorf("%s links to %s, which does not exist", page, match[1])
			}
		}
	}
}

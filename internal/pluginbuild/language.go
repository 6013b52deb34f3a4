package pluginbuild

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
)

// A language knows its plugins by their files, and compiles them.
type language struct {
	name string
	// marker is a pattern that some file in a plugin's folder matches.
	marker string
	// rank decides when a folder has the markers of several languages: the lowest wins. It is higher
	// for files that other toolchains also read or write.
	rank    int
	compile func(ctx context.Context, job job) error
}

var languages []language

// register adds a language. Each one's file calls it in init.
func register(lang language) {
	languages = append(languages, lang)
	slices.SortStableFunc(languages, func(a, b language) int { return cmp.Compare(a.rank, b.rank) })
}

func detect(dir string) (language, error) {
	info, err := os.Stat(dir)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return language{}, fmt.Errorf("%s: no such folder", dir)
	case err != nil:
		return language{}, err
	case !info.IsDir():
		return language{}, fmt.Errorf("%s is a file; give the folder that holds the plugin's source", dir)
	}
	var wanted []string
	for _, lang := range languages {
		if matches, _ := fs.Glob(os.DirFS(dir), lang.marker); len(matches) > 0 {
			return lang, nil
		}
		wanted = append(wanted, fmt.Sprintf("%s (%s)", lang.marker, lang.name))
	}
	return language{}, fmt.Errorf("%s holds no plugin source; looked for %s", dir, strings.Join(wanted, ", "))
}

package main

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/trainhost/trainhost/internal/test/tooltest"
)

func eachCommand(cmd *cobra.Command, visit func(*cobra.Command)) {
	visit(cmd)
	for _, child := range cmd.Commands() {
		eachCommand(child, visit)
	}
}

func TestCommandsAndFlagsAreKept(t *testing.T) {
	var lines []string
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		lines = append(lines, cmd.CommandPath())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s", cmd.CommandPath(), flag.Name))
			if flag.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s", cmd.CommandPath(), flag.Shorthand))
			}
		})
	})
	tooltest.CheckListing(t, "testdata/flags.list", lines)
}

func TestEveryCommandHasExamples(t *testing.T) {
	eachCommand(newRootCommand(), func(cmd *cobra.Command) {
		if !strings.Contains(cmd.Example, cmd.CommandPath()) {
			t.Errorf("the help of `%s` shows no example of it", cmd.CommandPath())
		}
	})
}

func TestShellCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"completion bash":                   "__start_trainhost",
		"completion zsh":                    "#compdef trainhost",
		"completion fish":                   "complete -c trainhost",
		"completion powershell":             "Register-ArgumentCompleter",
		"__complete plugin n":               "new\t",
		"__complete run --stra":             "--strategy\t",
		"__complete run --strategy m":       "mirrored\n",
		"__complete run --device r":         "reference\n",
		"__complete plugin new x --lang r":  "rust\n",
		"__complete plugin new x --kind op": "optimizer\n",
	} {
		var output bytes.Buffer
		root := newRootCommand()
		root.SetOut(&output)
		root.SetErr(&output)
		root.SetArgs(strings.Fields(line))
		if status := execute(t.Context(), root); status != 0 || !strings.Contains(output.String(), want) {
			t.Errorf("`trainhost %s` gave status %d and no %q in:\n%.400s", line, status, want, &output)
		}
	}
}

package main

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/abi"
)

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the versions of trainhost and of its plugin ABI",
		Example: "  trainhost version",
		Args:    arguments(0, 0, "none"),
		RunE: action(func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprint(cmd.OutOrStdout(), versionLine())
			return err
		}),
	}
}

// releaseVersion is set by the linker, in a release's binaries.
var releaseVersion string

// version is the release's, or else the tag or commit that the go command stamped into the binary.
func version() string {
	if releaseVersion != "" {
		return releaseVersion
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func versionLine() string {
	return fmt.Sprintf("trainhost %s, plugin ABI %d.%d, %s %s/%s\n", version(), abi.Major, abi.Minor, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

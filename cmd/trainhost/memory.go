package main

import (
	"github.com/spf13/cobra"

	"github.com/trainhost/trainhost/internal/tensor/heap"
)

// limitHeap tells the garbage collector of the command's --max-memory, if it has that flag.
func limitHeap(cmd *cobra.Command) {
	if flag := cmd.Flags().Lookup("max-memory"); flag != nil {
		heap.SetLimit(int64(*flag.Value.(*byteSize)))
	}
}

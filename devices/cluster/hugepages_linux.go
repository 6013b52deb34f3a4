package cluster

import "golang.org/x/sys/unix"

// adviseHugePages ignores a refusal, since ordinary pages work too.
func adviseHugePages(block []byte) { _ = unix.Madvise(block, unix.MADV_HUGEPAGE) }

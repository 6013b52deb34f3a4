package conformance_test

import "github.com/trainhost/trainhost/internal/test/tooltest"

func init() { tooltest.CollectSeldom() }
